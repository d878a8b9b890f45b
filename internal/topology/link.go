package topology

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Speed is the signalling rate of a lane. A faster one is greater, and zero is unknown.
type Speed int

// The speeds of a lane.
const (
	SDR Speed = iota + 1
	DDR
	QDR
	FDR10
	FDR
	EDR
	HDR
	NDR
	XDR
)

var speedNames = []string{"???", "SDR", "DDR", "QDR", "FDR10", "FDR", "EDR", "HDR", "NDR", "XDR"}

// String spells the speed as ibnetdiscover does.
func (s Speed) String() string {
	if s < SDR || s > XDR {
		return speedNames[0]
	}
	return speedNames[s]
}

// ParseSpeed reads the name of a speed, in either case.
func ParseSpeed(name string) (Speed, error) {
	i := slices.Index(speedNames, strings.ToUpper(name))
	if i < int(SDR) {
		return 0, fmt.Errorf("it takes one of %s", strings.ToLower(strings.Join(speedNames[SDR:], ", ")))
	}
	return Speed(i), nil
}

// Link is a cable's width, in lanes, and their speed.
type Link struct {
	Width int
	Speed Speed
}

// ParseLink reads a link as ibnetdiscover spells it: "4xHDR". What it cannot read is zero.
func ParseLink(text string) Link {
	width, speed, _ := strings.Cut(text, "x")
	var link Link
	if lanes, _ := strconv.Atoi(width); slices.Contains([]int{1, 2, 4, 8, 12}, lanes) {
		link.Width = lanes
	}
	link.Speed, _ = ParseSpeed(speed)
	return link
}

func (l Link) String() string { return strconv.Itoa(l.Width) + "x" + l.Speed.String() }
