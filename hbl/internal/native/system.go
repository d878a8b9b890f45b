//go:build !noverbs && (amd64 || arm64)

package native

import (
	"cmp"
	"os"
	"strconv"
	"strings"
	"time"
)

// readFile returns "" for a file that cannot be read: the callers can do without.
func readFile(path string) string {
	text, _ := os.ReadFile(path)
	return strings.TrimSpace(string(text))
}

// sysfs honours SYSFS_PATH, as libibverbs does.
func sysfs(path string) string { return readFile(cmp.Or(os.Getenv("SYSFS_PATH"), "/sys") + path) }

func (*library) Firmware(device string) string {
	return sysfs("/class/infiniband/" + device + "/fw_ver")
}

func (*library) DrainTime() time.Duration {
	seconds, _ := strconv.Atoi(sysfs("/module/habanalabs_cn/parameters/qp_drain_time"))
	return time.Duration(seconds) * time.Second
}

func (*library) Mappings() (used, limit int) {
	limit, _ = strconv.Atoi(readFile("/proc/sys/vm/max_map_count"))
	return strings.Count(readFile("/proc/self/maps"), "\n") + 1, limit
}
