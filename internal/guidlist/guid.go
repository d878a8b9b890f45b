package guidlist

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
)

const (
	decimalDigits = "0123456789"

	roundedAdvice = "was rounded by a spreadsheet; format the column as text and enter the GUIDs again, with 0x"
)

var scientific = regexp.MustCompile(`\b\d+(?:[.,]\d+[eE]\+?|[eE]\+)\d+\b`)

// ParseGUID reads one GUID. It is hexadecimal if it has 0x, a hex letter, colon
// groups, or 16 digits of which the first is 0; a GID gives its low 64 bits.
// Other digits are decimal, except exactly 16 of them, which could be either.
func ParseGUID(s string) (uint64, error) {
	s = strings.TrimSpace(s)
	digits, base := s, 16
	switch {
	case hasHexPrefix(s):
		digits = s[2:]
	case only(s, decimalDigits) && len(s) != 16:
		base = 10
	case only(s, decimalDigits) && s[0] != '0':
		return 0, fmt.Errorf("%q is ambiguous: 16 digits may be hex or decimal; write the GUID in hex, with 0x", s)
	}
	var guid uint64
	var err error
	if strings.Contains(digits, ":") {
		guid, err = parseGroups(digits)
	} else {
		guid, err = strconv.ParseUint(digits, base, 64)
	}
	switch {
	case err == nil && guid != 0:
		return guid, nil
	case err == nil:
		return 0, fmt.Errorf("%.60q is zero, which is no port's GUID", s)
	case errors.Is(err, strconv.ErrRange):
		return 0, fmt.Errorf("%.60q does not fit the 64 bits of a GUID", s)
	case scientific.MatchString(s):
		return 0, fmt.Errorf("%.60q %s", s, roundedAdvice)
	}
	return 0, fmt.Errorf("%.60q is not a GUID, such as 0x0002c90300000001", s)
}

// parseGroups reads four groups of 16 bits, eight bytes, or a unicast GID.
func parseGroups(s string) (uint64, error) {
	groups := strings.Split(s, ":")
	if !strings.Contains(s, "::") && (len(groups) == 4 || len(groups) == 8 && len(s) == 23) {
		var guid uint64
		bits := 64 / len(groups)
		for _, group := range groups {
			v, err := strconv.ParseUint(group, 16, bits)
			if err != nil {
				return 0, strconv.ErrSyntax
			}
			guid = guid<<bits | v
		}
		return guid, nil
	}
	gid, err := netip.ParseAddr(s)
	if err != nil || gid.IsMulticast() || gid.Zone() != "" || strings.Contains(s, ".") {
		return 0, strconv.ErrSyntax
	}
	raw := gid.As16()
	return binary.BigEndian.Uint64(raw[8:]), nil
}

func hasHexPrefix(s string) bool { return len(s) >= 2 && s[0] == '0' && s[1]|0x20 == 'x' }

// only reports whether s is one or more of chars.
func only(s, chars string) bool {
	return s != "" && !strings.ContainsFunc(s, func(r rune) bool { return !strings.ContainsRune(chars, r) })
}

// holdsGUID reports whether text has in it something that can hardly be
// anything but a GUID, though perhaps a damaged one. Such text is never skipped.
// A LID, a row number and a host named db01 are too short to count.
func holdsGUID(text string) bool {
	digits, colons, need := 0, 0, 12
	for i := range len(text) {
		switch c := text[i]; {
		case '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'f':
			digits++
		case c == ':':
			colons++
		case i > 0 && hasHexPrefix(text[i-1:]):
			digits, colons, need = 0, 0, 5
		default:
			digits, colons, need = 0, 0, 12
		}
		if digits >= need || colons >= 3 && digits >= 6 {
			return true
		}
	}
	return (strings.Contains(text, "E+") || strings.Contains(text, "e+")) && scientific.MatchString(text)
}
