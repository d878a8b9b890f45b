//go:build !noverbs && (amd64 || arm64)

package native

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"

	"ibstress/hbl/internal/driver"
)

// library holds the addresses of the functions.
type library struct {
	info   driver.Info
	direct bool

	errnoLocation                                       uintptr
	deviceList, deviceName, freeDeviceList, isSupported uintptr
	open, close, allocPD, deallocPD                     uintptr
	queryDevice, queryCaps                              uintptr
	queryPort, queryLimits, queryGID, setPort           uintptr
	createCQ, queryCQ, destroyCQ                        uintptr
	createQP, modifyQP, queryQP, queryQPInfo, destroyQP uintptr
	createFIFO, destroyFIFO, createEncap, destroyEncap  uintptr
}

// candidates lists where to look for a library, in order.
func candidates(path string, direct bool) []string {
	switch {
	case path != "":
		if _, err := os.Stat(path); err == nil && !strings.Contains(path, "/") {
			path = "./" + path // dlopen does not look in the working folder
		}
		return []string{path}
	case !direct:
		return []string{"libibverbs.so.1"}
	}
	return []string{
		filepath.Join(os.Getenv("RDMA_CORE_LIB"), "libhbl.so"),
		"/opt/habanalabs/rdma-core/src/build/lib/libhbl.so",
		"libhbl.so.1",
	}
}

// Load loads Gaudi's library (direct) or libibverbs, from path or else from
// its usual folders. It stays loaded: providers register with libibverbs for good.
func Load(path string, direct bool) (driver.Library, error) {
	runtime.LockOSThread() // dlerror is per thread
	defer runtime.UnlockOSThread()
	var tried []string
	for _, candidate := range candidates(path, direct) {
		handle, err := purego.Dlopen(candidate, purego.RTLD_NOW|purego.RTLD_LOCAL)
		if err != nil {
			tried = append(tried, err.Error())
			continue
		}
		l := &library{info: driver.Info{Path: candidate}, direct: direct}
		if err := l.resolve(handle); err != nil {
			return nil, fmt.Errorf("%w: %s %w", driver.ErrNoLibrary, candidate, err)
		}
		return l, nil
	}
	remedy := "Install libibverbs (Debian: libibverbs1 and ibverbs-providers)"
	if direct {
		remedy = "Install the Gaudi software's rdma-core package"
	}
	return nil, fmt.Errorf("%w:\n  %s\n%s, or name the file with --lib", driver.ErrNoLibrary, strings.Join(tried, "\n  "), remedy)
}

// resolve finds every function through the one handle, which also reaches the
// verbs library that the provider was linked with. Another would not know the provider.
func (l *library) resolve(handle uintptr) error {
	find := func(name string) uintptr {
		address, _ := purego.Dlsym(handle, name) // 0 if it is missing
		return address
	}
	if l.direct && find("hbldv_open_device") == 0 && find("hlibdv_open_device") != 0 {
		return errors.New("is of the older generation (hlibdv_ functions), which is not supported; use release 1.16 or later")
	}
	v := "ibv_"
	if find("hlibv_get_device_list") != 0 {
		v = "hlibv_"
	}
	special := v // begins the functions that Gaudi has its own forms of
	if l.direct {
		special = "hbldv_"
	}
	var missing string
	need := func(name string) uintptr {
		address := find(name)
		if address == 0 && missing == "" {
			missing = name
		}
		return address
	}
	l.open, l.createCQ, l.modifyQP = need(special+"open_device"), need(special+"create_cq"), need(special+"modify_qp")
	l.deviceList, l.deviceName, l.freeDeviceList = need(v+"get_device_list"), need(v+"get_device_name"), need(v+"free_device_list")
	l.close, l.allocPD, l.deallocPD = need(v+"close_device"), need(v+"alloc_pd"), need(v+"dealloc_pd")
	l.queryDevice, l.queryPort, l.queryGID = need(v+"query_device"), need(v+"query_port"), find(v+"query_gid")
	l.destroyCQ, l.createQP = need(v+"destroy_cq"), need(v+"create_qp")
	l.queryQP, l.destroyQP = need(v+"query_qp"), need(v+"destroy_qp")
	if l.direct {
		l.isSupported, l.queryCaps = need("hbldv_is_supported"), need("hbldv_query_device")
		l.queryLimits, l.setPort = need("hbldv_query_port"), need("hbldv_set_port_ex")
		l.queryCQ, l.queryQPInfo = need("hbldv_query_cq"), need("hbldv_query_qp")
		l.createFIFO, l.destroyFIFO = need("hbldv_create_usr_fifo"), need("hbldv_destroy_usr_fifo")
		l.createEncap, l.destroyEncap = find("hbldv_create_encap"), find("hbldv_destroy_encap")
	}
	l.errnoLocation = need("__errno_location")
	if missing != "" {
		return fmt.Errorf("has no function %s", missing)
	}
	l.info.Prefix, l.info.Encap = v, l.createEncap != 0 && l.destroyEncap != 0
	return nil
}

func (l *library) Info() driver.Info { return l.info }

func (*library) OpenAccel(path string) (int, driver.Errno) {
	fd, err := unix.Open(path, unix.O_RDWR|unix.O_CLOEXEC, 0)
	return fd, errnoOf(err)
}

func (*library) CloseAccel(fd int) driver.Errno { return errnoOf(unix.Close(fd)) }

func errnoOf(err error) (errno driver.Errno) {
	errors.As(err, &errno)
	return errno
}
