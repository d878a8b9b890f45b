package kerneltest

import (
	"os"
	"testing"

	"ibstress/internal/need"
)

// The guest's `ibstress verbs` needs libibverbs and the Soft-RoCE provider.
func init() {
	extras = append(extras, func(t *testing.T, img image) {
		const folder, config = "/usr/lib/x86_64-linux-gnu/libibverbs", "/etc/libibverbs.d/rxe.driver"
		if _, err := os.Stat(config); err != nil {
			need.Skip(t, "ibverbs-providers is not installed")
		}
		provider := onlyMatch(t, folder, "librxe-*.so")
		img.program(t, provider, provider) // which needs, and so brings, libibverbs
		img.file(t, config, config)
	})
}
