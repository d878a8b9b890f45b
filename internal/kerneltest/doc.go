// Package kerneltest runs the tests of package guest on a real Linux kernel. It
// boots Debian's in QEMU, once, with ib_umad, a Soft-RoCE device, and a virtual
// InfiniBand adapter (testdata/adapter) whose port is a host of a lab out here.
//
// To add a case, write an ordinary test in guest. If it needs more files than
// ibstress, busybox and rdma, append to extras from a test file of this package.
//
//	go test ./internal/kerneltest -v -run TestKernel/Removal
//	IBSTRESS_KERNEL=linux-image-6.12-amd64 go test ./internal/kerneltest
package kerneltest
