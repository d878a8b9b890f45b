package osmtest

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"ibstress/internal/inventory"
	"ibstress/internal/option"
	"ibstress/mad"
)

const (
	// These are osmtest's names.
	defaultInventory, defaultQoSFile = "osmtest.dat", "qos.txt"
	// maxPaths leaves room in a file for the other records of the largest subnet.
	maxPaths = inventory.MaxRecords - 1_000_000
	// Tags are never the low Q_Keys that others use, nor the privileged ones.
	minTag, maxTag = 1 << 16, 1<<31 - 1
)

// Flags is what a user may set beside a target's and a load's options.
type Flags struct {
	Config
	InventoryFile, JUnitFile, LogFile, QoSFile string
	// PortGUID chooses the local port, if it is not 0.
	PortGUID           uint64
	ListPorts, Verbose bool

	noPaths bool
}

// declare sets the defaults, with a new tag, and returns the flags that change them.
// Where osmtest has the flag, its long name is osmtest's too.
func (o *Flags) declare() []option.Option {
	o.Lease, o.Tag = 4, minTag+rand.Uint32N(maxTag-minTag)
	flows := option.In("Flow", []option.Option{
		{Name: "flow", Short: "f", Arg: "LETTER", Default: "a", Usage: "c, v, s, m, q, e, t, f or a: see above", Parse: option.OneOf((*string)(&o.Flow), "c", "v", "s", "m", "q", "e", "t", "f", "a")},
		{Name: "stress", Short: "s", Arg: "1-4", Default: "1", Usage: "what -f f asks for: 1 one port's table, 2 whole tables, 3 the paths of each pair, 4 one path", Parse: option.Int(&o.StressMode, 1, 4)},
		{Name: "queries", Arg: "N", Usage: "how many queries -f f sends, in place of osmtest's number", Parse: option.Int(&o.Queries, 1, 1e12)},
		{Name: "Multicast_Mode", Short: "M", Arg: "1-4", Default: "1", Unsaved: true, Usage: "2 and 4 allow for others' groups; 3 and 4 also use up the MLIDs", Parse: option.Int(&o.MulticastMode, 1, 4)},
		{Name: "wait", Short: "w", Arg: "SECONDS", Default: "10", Unsaved: true, Usage: "how long to wait for a trap, and past a lease", Parse: o.parseWait},
		{Name: "clean", Arg: "TAG", Unsaved: true, Usage: "run no flow, but remove what a killed run left; its plan gave the tag", Parse: option.Int(&o.Tag, minTag, maxTag)},
	}...)
	inventories := option.In("Inventory", []option.Option{
		{Name: "inventory", Short: "i", Arg: "FILE", Default: defaultInventory, Unsaved: true, Usage: "what -f c writes, and -f v reads", Parse: option.Text(&o.InventoryFile)},
		{Name: "paths", Arg: "N", Default: "300000", Unsaved: true, Usage: "the most paths to record or check; of more, a sample is taken", Parse: option.Int(&o.Paths, 0, maxPaths)},
		{Name: "debug", Short: "d", Arg: "1-4", Many: true, Unsaved: true, Usage: "1 leaves the paths out, and 4 asks for all in one query", Parse: o.parseDebug},
		{Name: "max_lid", Short: "m", Arg: "LID", Unsaved: true, Usage: "without RMPP, look for nodes up to this LID; unset, up to the highest in use", Parse: option.Int(&o.MaxLID, 1, mad.MaxLID)},
	}...)
	return append(append(flows, inventories...), []option.Option{
		{Name: "guid", Short: "g", Arg: "GUID", Group: "Target", Usage: "local port, by its GUID", Parse: o.parseGUID},
		{Name: "list-ports", Short: "p", Group: "Target", Unsaved: true, Usage: "list the local ports, and end", Parse: option.Bool(&o.ListPorts)},
		{Name: "junit", Arg: "FILE", Group: "Output", Unsaved: true, Usage: "write the checks as JUnit XML", Parse: option.Text(&o.JUnitFile)},
		{Name: "log_file", Short: "l", Arg: "FILE", Group: "Output", Unsaved: true, Usage: "also write the checks to a file, as -v prints them", Parse: option.Text(&o.LogFile)},
		{Name: "qos-file", Arg: "FILE", Group: "Output", Unsaved: true, Usage: "write the QoS tables; with -f q the default is " + defaultQoSFile, Parse: option.Text(&o.QoSFile)},
		{Name: "verbose", Short: "v", Group: "Output", Unsaved: true, Usage: "print each check's time, and up to 1,000 of its problems in place of 10", Parse: option.Bool(&o.Verbose)},
		{Name: "V", Short: "V", Group: "Output", Unsaved: true, Usage: "as -v", Parse: option.Bool(&o.Verbose)},
		{Name: "vf", Arg: "FLAGS", Group: "Output", Unsaved: true, Usage: "osmtest's log levels: any above 0x3 is -v", Parse: o.parseFlags},
	}...)
}

// Settle works out what depends on several flags. given says which the user gave.
func (o *Flags) Settle(given func(names ...string) bool) error {
	if given("clean") {
		if given("flow") {
			return fmt.Errorf("--clean runs no flow, so it does not go with -f %s", o.Flow)
		}
		o.Flow = Clean
	}
	if o.noPaths {
		o.Paths = 0
	}
	if o.QoSFile != "" && o.Flow != QoS && o.Flow != All {
		return errors.New("--qos-file is for -f q and -f a")
	}
	if o.QoSFile == "" && o.Flow == QoS {
		o.QoSFile = defaultQoSFile
	}
	return nil
}

func (o *Flags) parseWait(text string) error {
	var seconds int64
	err := option.Int(&seconds, 1, 24*60*60)(text)
	o.Wait = time.Duration(seconds) * time.Second
	return err
}

// parseDebug also takes 2 and 3, which are about osmtest's own log and memory.
func (o *Flags) parseDebug(text string) error {
	var n int
	err := option.Int(&n, 1, 4)(text)
	o.noPaths, o.OneQuery = o.noPaths || n == 1, o.OneQuery || n == 4
	return err
}

// parseGUID reads hexadecimal even without 0x, as osmtest does.
func (o *Flags) parseGUID(text string) (err error) {
	if o.PortGUID, err = strconv.ParseUint(strings.TrimPrefix(strings.ToLower(text), "0x"), 16, 64); err != nil {
		return fmt.Errorf("%q is not a GUID, such as 0x0002c90300000011", text)
	}
	return nil
}

func (o *Flags) parseFlags(text string) error {
	var flags uint8
	err := option.Int(&flags, 0, math.MaxUint8)(text)
	o.Verbose = o.Verbose || flags > 3
	return err
}
