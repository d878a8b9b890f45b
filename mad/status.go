package mad

import "fmt"

// Status is the 16-bit status of a reply. The SA's own codes are its upper byte.
type Status uint16

// The statuses that an SA sends.
const (
	OK               Status = 0
	Busy             Status = 0x0001
	Redirect         Status = 0x0002
	BadVersion       Status = 0x0004
	BadMethod        Status = 0x0008
	Unsupported      Status = 0x000c
	BadField         Status = 0x001c
	NoResources      Status = 0x0100
	Invalid          Status = 0x0200
	NoRecords        Status = 0x0300
	TooManyRecords   Status = 0x0400
	BadGID           Status = 0x0500
	TooFewComponents Status = 0x0600
	Denied           Status = 0x0700
)

var statusNames = map[Status]string{
	OK: "ok", Busy: "busy", Redirect: "redirect", BadVersion: "bad class version", BadMethod: "unsupported method",
	Unsupported: "unsupported method or attribute", BadField: "bad field value", NoResources: "no resources",
	Invalid: "invalid request", NoRecords: "no records", TooManyRecords: "too many records", BadGID: "bad GID",
	TooFewComponents: "too few components", Denied: "denied",
}

// Name puts the status into words.
func (s Status) Name() string {
	if name, ok := statusNames[s]; ok {
		return name
	}
	if s&Busy != 0 {
		return statusNames[Busy]
	}
	return "unknown status"
}

// String returns the number and the words: 0x0200 (invalid request).
func (s Status) String() string { return fmt.Sprintf("0x%04x (%s)", uint16(s), s.Name()) }
