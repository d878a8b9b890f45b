package hbl

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Device is a verbs device that the kernel offers.
type Device struct {
	// Name is what -C takes, such as mlx5_0 or hbl_0.
	Name string `json:"name"`
	// Node is the path of its verbs node.
	Node string `json:"node"`
	// Accel is the path of a Gaudi's accel node, and empty for any other device.
	Accel string `json:"accel,omitempty"`
}

// DefaultAccel is the folder of the accel nodes.
const DefaultAccel = "/dev/accel"

// Devices lists the verbs devices, by name. It reads sysfs only: it loads no
// library and opens no node, since closing an accel node resets the card.
func Devices() ([]Device, error) { return devicesIn("/sys/class/infiniband_verbs") }

func devicesIn(class string) ([]Device, error) {
	entries, err := os.ReadDir(class)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("list the verbs devices: %w", err)
	}
	var devices []Device
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), "uverbs") {
			continue
		}
		name, err := os.ReadFile(filepath.Join(class, entry.Name(), "ibdev"))
		if err != nil {
			return nil, fmt.Errorf("list the verbs devices: %w", err)
		}
		d := Device{Name: strings.TrimSpace(string(name)), Node: "/dev/infiniband/" + entry.Name()}
		d.Accel = accelIn(DefaultAccel, d.Name)
		devices = append(devices, d)
	}
	slices.SortFunc(devices, func(a, b Device) int { return compareNames(a.Name, b.Name) })
	return devices, nil
}

// accelIn returns the accel node that belongs to hbl_N, and "" for any other name.
func accelIn(folder, device string) string {
	if number, ok := strings.CutPrefix(device, "hbl_"); ok {
		return filepath.Join(folder, "accel"+number)
	}
	return ""
}

// compareNames puts hbl_2 before hbl_10.
func compareNames(a, b string) int {
	const digits = "0123456789"
	byStem := cmp.Compare(strings.TrimRight(a, digits), strings.TrimRight(b, digits))
	return cmp.Or(byStem, len(a)-len(b), cmp.Compare(a, b))
}
