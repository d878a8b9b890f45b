// Package guest holds the tests that package kerneltest runs inside its virtual
// machine, as root, on the Soft-RoCE device rxe0. Anywhere else they do nothing.
package guest
