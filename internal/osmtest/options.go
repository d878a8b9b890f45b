package osmtest

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"ibstress/internal/human"
	"ibstress/internal/inventory"
	"ibstress/internal/job"
	"ibstress/internal/option"
	"ibstress/mad"
)

const (
	// DefaultInventory and defaultQoSFile are osmtest's names.
	DefaultInventory, defaultQoSFile = "osmtest.dat", "qos.txt"
	// maxPaths leaves room in a file for the other records of the largest subnet.
	maxPaths = inventory.MaxRecords - 1_000_000
	// Tags are never the low Q_Keys that others use, nor the privileged ones.
	minTag, maxTag = 1 << 16, 1<<31 - 1
)

// Flags is what a user may set beside a target's and a load's options. Zero is each one's default.
type Flags struct {
	Config
	InventoryFile, JUnitFile, LogFile, QoSFile string
	// PortGUID chooses the local port, if it is not 0.
	PortGUID           uint64
	ListPorts, Verbose bool

	paths     *int
	debug     []int
	logLevels uint8
}

// Options returns the flags, bound to o. Where osmtest has the flag, its long name is osmtest's too.
func (o *Flags) Options() option.List {
	const unsaved = option.Unsaved
	flows := option.In("Flow", option.List{
		{Name: "flow", Short: "f", Arg: "LETTER", Default: string(All), Usage: "c, v, s, m, q, e, t, f, a or r: see above",
			Value: option.OneOf(&o.Flow, Create, Validate, Services, Multicast, QoS, Events, Traps, Stress, All, Refusals)},
		{Name: "stress", Short: "s", Arg: "1-4", Value: option.Int(&o.StressMode, 1, 4), Default: "1",
			Usage: "what -f f asks for: 1 one port's table, 2 whole tables, 3 the paths of each pair, 4 one path"},
		{Name: "queries", Arg: "N", Value: option.Int(&o.Queries, 1, 1e12),
			Usage: "how many queries -f f sends, in place of osmtest's number"},
		{Name: "Multicast_Mode", Short: "M", Arg: "1-4", Value: option.Int(&o.MulticastMode, 1, 4), Default: "1",
			Traits: unsaved, Usage: "2 and 4 allow for others' groups; 3 and 4 also use up the MLIDs"},
		{Name: "wait", Short: "w", Arg: "SECONDS", Value: option.One(&o.Wait, secondsForm), Default: "10", Traits: unsaved,
			Usage: "how long to wait for a trap, and past a lease"},
		{Name: "clean", Arg: "TAG", Value: option.Int(&o.Tag, minTag, maxTag), Traits: unsaved,
			Usage: "run no flow, but remove what a killed run left; that printed the tag"},
	})
	inventories := option.In("Inventory", option.List{
		{Name: "inventory", Short: "i", Arg: "FILE", Value: option.Text(&o.InventoryFile), Default: DefaultInventory,
			Traits: unsaved | option.Path, Usage: "what -f c writes, and -f v reads"},
		{Name: "paths", Arg: "N", Value: option.Optional(&o.paths, option.Whole(0, maxPaths)), Default: "300000",
			Traits: unsaved, Usage: "the most paths to record or check; of more, a sample is taken"},
		// 2 and 3 are about osmtest's own log and memory.
		{Name: "debug", Short: "d", Arg: "1-4", Value: option.Many(&o.debug, option.Whole(1, 4)), Traits: unsaved,
			Usage: "1 leaves the paths out, and 4 asks for all in one query"},
		{Name: "max_lid", Short: "m", Arg: "LID", Value: option.Int(&o.MaxLID, 1, mad.MaxLID), Traits: unsaved,
			Usage: "without RMPP, look for nodes up to this LID; unset, up to the highest in use"},
	})
	ports := option.In(job.GroupTarget, option.List{
		{Name: "guid", Short: "g", Arg: "GUID", Value: option.One(&o.PortGUID, guidForm), Usage: "local port, by its GUID"},
		{Name: "list-ports", Short: "p", Value: option.Bool(&o.ListPorts), Traits: unsaved,
			Usage: "list the local ports, and end"},
	})
	outputs := option.In(job.GroupOutput, option.List{
		{Name: "junit", Arg: "FILE", Value: option.Text(&o.JUnitFile), Traits: unsaved | option.Path,
			Usage: "write the checks as JUnit XML"},
		{Name: "log_file", Short: "l", Arg: "FILE", Value: option.Text(&o.LogFile), Traits: unsaved | option.Path,
			Usage: "also write the checks to a file, as -v prints them"},
		{Name: "qos-file", Arg: "FILE", Value: option.Text(&o.QoSFile), Traits: unsaved | option.Path,
			Usage: "write the QoS tables; with -f q the default is " + defaultQoSFile},
		{Name: "verbose", Short: "v", Value: option.Bool(&o.Verbose), Traits: unsaved,
			Usage: "print each check's time, and up to 1,000 of its problems in place of 10"},
		{Name: "V", Short: "V", Value: option.Bool(&o.Verbose), Traits: unsaved, Usage: "as -v"},
		{Name: "vf", Arg: "FLAGS", Value: option.Int(&o.logLevels, 0, math.MaxUint8), Traits: unsaved,
			Usage: "osmtest's log levels: any above 0x3 is -v"},
	})
	return slices.Concat(flows, inventories, ports, outputs)
}

// ChooseFlow works out the flow and its files from the flags.
func (o *Flags) ChooseFlow() error {
	if o.Tag != 0 && o.Flow != "" {
		return fmt.Errorf("--clean runs no flow, so it does not go with -f %s", o.Flow)
	}
	if o.Tag != 0 {
		o.Flow = Clean
	}
	o.Flow = cmp.Or(o.Flow, All)
	if o.QoSFile != "" && o.Flow != QoS && o.Flow != All {
		return errors.New("--qos-file is for -f q and -f a")
	}
	if o.Flow == QoS {
		o.QoSFile = cmp.Or(o.QoSFile, defaultQoSFile)
	}
	o.Verbose = o.Verbose || o.logLevels > 3
	return nil
}

// lightPaths is all the paths of 100 nodes.
const lightPaths = 10_000

// complete fills in the defaults, and a new tag. On a guarded fabric it makes All no
// heavier than in OpenSM's osmtest, but for what a flag asks.
func (o *Flags) complete(guarded bool) {
	o.light = guarded && o.Flow == All
	if o.light {
		asked := map[Flow]bool{Multicast: o.MulticastMode != 0, QoS: o.QoSFile != "", Stress: o.StressMode != 0 || o.Queries != 0}
		for _, optional := range optionalFlows {
			if !asked[optional.flow] {
				o.leftOut = append(o.leftOut, optional.flow)
			}
		}
		o.paths = cmp.Or(o.paths, new(lightPaths))
	}
	o.Options().FillDefaults()
	o.Paths = *o.paths
	if slices.Contains(o.debug, 1) {
		o.Paths = 0
	}
	o.OneQuery = slices.Contains(o.debug, 4)
	o.Lease = cmp.Or(o.Lease, 4)
	o.Tag = cmp.Or(o.Tag, minTag+rand.Uint32N(maxTag-minTag))
}

var secondsForm = option.Form[time.Duration]{
	Parse: func(text string) (time.Duration, error) {
		seconds, err := option.Whole(1, 24*60*60).Parse(text)
		return time.Duration(seconds) * time.Second, err
	},
	Format: func(d time.Duration) string { return fmt.Sprint(int(d.Seconds())) },
}

// guidForm is hexadecimal even without 0x, as in osmtest.
var guidForm = option.Form[uint64]{
	Parse: func(text string) (uint64, error) {
		guid, err := strconv.ParseUint(strings.TrimPrefix(strings.ToLower(text), "0x"), 16, 64)
		if err != nil {
			return 0, fmt.Errorf("%q is not a GUID, such as 0x0002c90300000011", text)
		}
		return guid, nil
	},
	Format: human.GUID,
}
