// Package hbl creates and destroys verbs objects as fast as a device allows,
// and times every call: on Intel Gaudi through the vendor's direct-verbs
// library, and on any other RDMA device through libibverbs.
//
// The library is loaded by Open, not when the program starts. The build tag
// noverbs leaves the loader out, for a static binary.
package hbl
