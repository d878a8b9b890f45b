//go:build noverbs || !(amd64 || arm64)

package native

import (
	"fmt"

	"ibstress/hbl/internal/driver"
)

// Load fails: this build has no loader.
func Load(string, bool) (driver.Library, error) {
	return nil, fmt.Errorf("%w: this build of ibstress cannot load one; use a 64-bit build without the tag noverbs", driver.ErrNoLibrary)
}
