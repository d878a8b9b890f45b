package hbl

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/fstest"
)

func TestDevicesComeFromSysfs(t *testing.T) {
	class := t.TempDir()
	err := os.CopyFS(class, fstest.MapFS{
		"abi_version":   {Data: []byte("6\n")},
		"uverbs0/ibdev": {Data: []byte("mlx5_0\n")},
		"uverbs1/ibdev": {Data: []byte("hbl_10\n")},
		"uverbs2/ibdev": {Data: []byte("hbl_2\n")},
	})
	if err != nil {
		t.Fatal(err)
	}
	want := []Device{
		{"hbl_2", "/dev/infiniband/uverbs2", "/dev/accel/accel2"},
		{"hbl_10", "/dev/infiniband/uverbs1", "/dev/accel/accel10"},
		{"mlx5_0", "/dev/infiniband/uverbs0", ""},
	}
	if got, err := devicesIn(class); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
	if got, err := devicesIn(filepath.Join(class, "absent")); err != nil || got != nil {
		t.Errorf("without the kernel module: got %v, %v", got, err)
	}
}
