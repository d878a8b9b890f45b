package guest

import "testing"

func TestLinuxHost(t *testing.T) {
	t.Run("IPoIB", testIPoIB)
}
