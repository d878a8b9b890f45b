package lab

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"ibstress/internal/human"
	"ibstress/internal/topology"
)

// confLine is a line of opensm.conf.
type confLine struct{ key, value string }

type confLines []confLine

// localFiles moves every file that OpenSM would look for in /etc/opensm to the lab's folder.
var localFiles = confLines{
	{"partition_config_file", "partitions.conf"},
	{"qos_policy_file", "qos-policy.conf"},
	{"prefix_routes_file", "prefix-routes.conf"},
	{"per_module_logging_file", "per-module-logging.conf"},
	{"torus_config", "torus-2QoS.conf"},
	{"node_name_map_name", "/dev/null"},
}

// labDefaults hold unless the user says otherwise. Timed sweeps would disturb a measurement; traps still cause sweeps.
var labDefaults = localFiles.with(confLines{{"sweep_interval", "0"}})

// labLines replace those of a site's opensm.conf. They keep OpenSM within the lab's
// folder and off the site's port, and a flushed log keeps the last lines before a crash.
var labLines = confLines{
	{"guid", "0"}, {"daemon", "FALSE"}, {"console", "off"},
	{"log_file", "stdout"}, {"force_log_flush", "TRUE"}, {"dump_files_dir", "."},
}

// inputKeys name files that OpenSM only reads.
var inputKeys = strings.Fields(`partition_config_file qos_policy_file prefix_routes_file per_module_logging_file
	torus_config node_name_map_name port_prof_ignore_file hop_weights_file port_search_ordering_file dimn_ports_file
	lid_matrix_dump_file lfts_file root_guid_file cn_guid_file io_guid_file ids_guid_file guid_routing_order_file sa_db_file`)

// saDump is the file that sa_db_dump writes.
const saDump = "opensm-sa.dump"

func parseConf(text []byte) (lines confLines) {
	for line := range strings.Lines(string(text)) {
		line, _, _ = strings.Cut(line, "#")
		if fields := strings.Fields(line); len(fields) > 1 && keyForm.MatchString(fields[0]) {
			lines = append(lines, confLine{fields[0], strings.TrimSpace(strings.TrimSpace(line)[len(fields[0]):])})
		}
	}
	return lines
}

// get returns a key's last value, or "".
func (c confLines) get(key string) string {
	for _, line := range slices.Backward(c) {
		if line.key == key {
			return line.value
		}
	}
	return ""
}

// all returns every value of a key.
func (c confLines) all(key string) (values []string) {
	for _, line := range c {
		if line.key == key {
			values = append(values, line.value)
		}
	}
	return values
}

// with returns c with its keys that are in over replaced. To repeat them would
// not do: OpenSM acts on each in turn whenever it reads the file again.
func (c confLines) with(over confLines) confLines {
	return append(slices.DeleteFunc(slices.Clone(c), func(line confLine) bool { return over.get(line.key) != "" }), over...)
}

func (c confLines) text() (text []byte) {
	for _, line := range c {
		text = fmt.Appendf(text, "%s %s\n", line.key, line.value)
	}
	return text
}

// anchored makes the files that c names absolute, since OpenSM runs in the lab's folder.
func (c confLines) anchored() confLines {
	for i, line := range c {
		if slices.Contains(inputKeys, line.key) {
			c[i].value = anchor(line.value)
		}
	}
	return c
}

// smConf is how all of a lab's SMs are run.
type smConf struct {
	args  []string
	lines confLines
	// defaults and effective have every option: as this OpenSM has it by itself, and in the lab.
	defaults, effective confLines
	// unknown has the keys of a site's file that this OpenSM lacks.
	unknown []string
	// setsSweeps says that the user has given a sweep_interval.
	setsSweeps bool
	// fastest is the fastest link speed that it knows.
	fastest topology.Speed
	// dumpsSA says that each master loads what the one before has dumped, and seed what the first loads.
	dumpsSA  bool
	seed     []byte
	warnings []string
}

// routing returns the routing engine that the user wants most, or "".
func (c *smConf) routing() string {
	engines := strings.FieldsFunc(c.effective.get("routing_engine"), func(r rune) bool { return r == ',' || r == ' ' })
	if engines = slices.DeleteFunc(engines, func(e string) bool { return e == "no_fallback" || e == "(null)" }); len(engines) == 0 {
		return ""
	}
	return engines[0]
}

// polling returns how often a standby polls the master, and how many polls it lets go unanswered.
func (c *smConf) polling() (every time.Duration, misses int) {
	ms, _ := strconv.Atoi(cmp.Or(c.effective.get("sminfo_polling_timeout"), "10000"))
	retries, _ := strconv.Atoi(cmp.Or(c.effective.get("polling_retry_number"), "4"))
	return time.Duration(ms) * time.Millisecond, retries + 1
}

var (
	confFileLine = regexp.MustCompile("(?m)^Config file is `(.*)`:$")
	unknownKey   = regexp.MustCompile(`Unrecognized token: "(.*)"`)
	confFault    = regexp.MustCompile(`(?m)^ *(?:Unrecognized token|Invalid Cached Option|Illegal|-[EW]- ).*$`)
)

// smConf merges the lab's own options, a site's opensm.conf under -F, and SMOptions.
// The build in use judges them: it is run to print its configuration, which touches no device.
func (c Config) smConf() (*smConf, error) {
	conf := &smConf{args: anchorPaths(c.OpenSMArgs), lines: labDefaults.with(labLines)}
	program, _ := c.findOpenSM()
	if program == "" { // Start reports that
		return conf, nil
	}
	_, manual, err := printConf(program, []string{"-F", os.DevNull}, nil)
	if err != nil {
		return nil, err
	}
	conf.defaults, conf.fastest = parseConf(manual), fastestSpeed(manual)
	if len(c.OpenSMArgs)+len(c.SMOptions) == 0 {
		conf.effective = conf.defaults.with(conf.lines)
		return conf, nil
	}
	said, _, err := printConf(program, slices.Concat([]string{"-F", os.DevNull}, conf.args), nil)
	if err != nil {
		return nil, err
	}
	var site confLines
	if named := confFileLine.FindAllStringSubmatch(said, -1); named != nil {
		site = conf.readSite(named[len(named)-1][1])
	}
	own, err := judgeOptions(program, c.SMOptions, conf.defaults)
	if err != nil {
		return nil, fmt.Errorf("--sm-option: %w", err)
	}
	conf.lines = labDefaults.with(site.anchored()).with(labLines).with(own.anchored())
	said, effective, err := printConf(program, slices.Concat(conf.args, []string{"-F", "/dev/stdin"}), conf.lines.text())
	if err != nil {
		return nil, err
	}
	conf.effective = parseConf(effective)
	if conf.effective.get("daemon") == "TRUE" {
		return nil, errors.New("as a daemon, OpenSM would outlive the lab")
	}
	conf.setsSweeps = site.with(own).get("sweep_interval") != "" || conf.effective.get("sweep_interval") != "0"
	conf.noteFaults(said)
	conf.checkFiles(site, own)
	return conf, nil
}

// fastestSpeed returns the fastest speed that an OpenSM knows: the comments of its opensm.conf list the lanes' rates.
// It would take a faster link for one of the slowest.
func fastestSpeed(conf []byte) topology.Speed {
	fastest := topology.FDR
	for speed, rate := range map[topology.Speed]string{
		topology.EDR: "25.78125", topology.HDR: "53.125", topology.NDR: "106.25", topology.XDR: "212.5",
	} {
		if bytes.Contains(conf, []byte(rate)) {
			fastest = max(fastest, speed)
		}
	}
	return fastest
}

// judgeOptions returns the lines of the user's options, if OpenSM takes them all.
func judgeOptions(program string, options []SMOption, known confLines) (confLines, error) {
	var lines confLines
	for _, o := range options {
		line, err := o.typed(known)
		if err != nil {
			return nil, err
		}
		if strings.HasPrefix(line.key, "cc_ca_") { // these have a line for each SL
			lines = append(lines, line)
		} else {
			lines = lines.with(confLines{line})
		}
	}
	said, _, err := printConf(program, []string{"-F", "/dev/stdin"}, lines.text())
	if fault := confFault.FindString(said); fault != "" {
		return nil, fmt.Errorf("OpenSM says: %s", hideReceived(fault))
	}
	return lines, err
}

// noteFaults turns what OpenSM has said against its configuration into warnings.
// A vendor's file has hundreds of keys that other builds lack, so those get one together.
func (c *smConf) noteFaults(said string) {
	var faults []string
	for _, fault := range confFault.FindAllString(said, -1) {
		if m := unknownKey.FindStringSubmatch(fault); m != nil {
			c.unknown = append(c.unknown, m[1])
		} else if len(faults) < maxConfFaults {
			faults = append(faults, "OpenSM passes over a line of its configuration: "+hideReceived(fault))
		}
	}
	slices.Sort(c.unknown)
	c.unknown = slices.Compact(c.unknown)
	if len(c.unknown) > 0 {
		faults = append(faults, fmt.Sprintf("this OpenSM does not know %s of its -F file (%s); sm.unknown_options in --json has all",
			human.Plural(len(c.unknown), "option"), some(c.unknown)))
	}
	c.warnings = append(c.warnings, faults...)
}

// options returns each option in effect that is not OpenSM's default, but for those that keep it within the lab.
// A key is hidden, and a file is given by its name and a digest, so that its folder makes no difference.
func (c *smConf) options() map[string]string {
	options := map[string]string{}
	for _, line := range c.effective {
		value := strings.Join(c.effective.all(line.key), "; ")
		isDefault := value == strings.Join(c.defaults.all(line.key), "; ")
		if isDefault || labLines.get(line.key) != "" || value == localFiles.get(line.key) {
			continue
		}
		if isSecret(line.key) {
			value = hidden
		} else if slices.Contains(inputKeys, line.key) {
			value = describeFile(value)
		}
		options[line.key] = value
	}
	return options
}

func describeFile(path string) string {
	name := filepath.Base(path)
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return name + " (missing)"
	}
	file, err := os.Open(path)
	if err != nil {
		return name + " (unreadable)"
	}
	defer file.Close()
	digest := sha256.New()
	_, _ = io.Copy(digest, file) // OpenSM would get no further
	return fmt.Sprintf("%s (sha256 %x)", name, digest.Sum(nil)[:8])
}

const (
	maxConfFaults = 5
	maxSiteConf   = 1 << 20
)

// hideReceived keeps a mistyped key out of one of OpenSM's complaints.
func hideReceived(fault string) string {
	if name := secretName.FindStringIndex(fault); name != nil {
		fault = fault[:name[1]]
	}
	return strings.TrimSpace(fault)
}

// printConf runs OpenSM with -c, and returns what it says and the opensm.conf that it would use.
func printConf(program string, args []string, stdin []byte) (said string, conf []byte, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, append(args, "-c", "/dev/stderr")...)
	var stdout, stderr bytes.Buffer
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.Env, cmd.WaitDelay = bytes.NewReader(stdin), &stdout, &stderr, environ(sanitizerEnv(true)...), time.Second
	err = cmd.Run()
	if m := badOption.FindSubmatch(stderr.Bytes()); m != nil {
		return "", nil, fmt.Errorf("OpenSM: %s", redact(string(m[1])))
	}
	if parseConf(stderr.Bytes()).get("sweep_interval") == "" {
		return "", nil, fmt.Errorf("OpenSM does not take its arguments and options (%w): %s",
			cmp.Or(err, errors.New("it printed no configuration")), lastLines(stdout.String()+stderr.String()))
	}
	return stdout.String(), stderr.Bytes(), nil
}

// readSite reads the file of -F, without the lines that name code to run or files to write.
func (c *smConf) readSite(path string) confLines {
	f, err := os.Open(path)
	var text []byte
	if err == nil {
		defer f.Close()
		text, err = io.ReadAll(io.LimitReader(transform.NewReader(f, unicode.BOMOverride(transform.Nop)), maxSiteConf))
	}
	if len(text) == maxSiteConf {
		text, err = nil, fmt.Errorf("%s has 1 MiB or more", path)
	}
	if err != nil {
		c.warnings = append(c.warnings, fmt.Sprintf("OpenSM runs with its defaults, as its -F file cannot be read: %v", err))
	}
	text = []byte(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)))
	for i, line := range strings.Split(string(text), "\n") {
		if words := strings.Fields(line); len(words) > 0 && words[0][0] != '#' && !keyForm.MatchString(words[0]) {
			c.warnings = append(c.warnings, fmt.Sprintf("%s:%d: the lab passes over this line, and any others that are not a key, a space and a value", path, i+1))
			break
		}
	}
	return slices.DeleteFunc(parseConf(text), func(line confLine) bool {
		if line.key == "event_plugin_name" && line.value != "(null)" {
			c.warnings = append(c.warnings, "the lab leaves out the plug-ins of "+path+"; --sm-option event_plugin_name=NAME loads one")
		}
		return line.isOutput()
	})
}

// checkFiles warns of the files that OpenSM would silently do without, and sets up the SA's dump.
func (c *smConf) checkFiles(site, own confLines) {
	if file := c.effective.get("sa_db_file"); c.effective.get("sa_db_dump") == "TRUE" && file != "(null)" {
		c.dumpsSA, c.args = true, append(c.args, "-S", filepath.Join(c.effective.get("dump_files_dir"), saDump))
		if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() { // most often there is none yet
			if c.seed, err = os.ReadFile(file); err != nil {
				c.warnings = append(c.warnings, fmt.Sprintf("OpenSM starts without its sa_db_file: %v", err))
			}
		}
	}
	for _, key := range inputKeys {
		file := c.effective.get(key)
		// A site's file names all of OpenSM's default files, whether it has them or not.
		typed := own.get(key) != "" || slices.ContainsFunc(c.args, func(arg string) bool { return strings.HasSuffix(arg, file) })
		isDefault := !typed && (site.get(key) == "" || strings.Contains(file, "/etc/opensm/") && key != "partition_config_file")
		if file == "" || file == "(null)" || isDefault || key == "sa_db_file" && c.dumpsSA {
			continue
		}
		if f, err := os.Open(file); err != nil {
			c.warnings = append(c.warnings, fmt.Sprintf("OpenSM runs without its %s: %v", key, err))
		} else {
			f.Close()
		}
	}
	if log := c.effective.get("log_file"); log != "stdout" {
		c.warnings = append(c.warnings, "OpenSM logs to "+log+", so its complaints and its routing engine are not checked")
	}
}

// anchorPaths makes absolute the arguments that name a file of the user's,
// since OpenSM runs in the lab's folder and skips most files that it cannot find.
func anchorPaths(args []string) []string {
	out := make([]string, len(args))
	for i, arg := range args {
		flag := ""
		if name, _, ok := strings.Cut(arg, "="); ok && strings.HasPrefix(arg, "-") {
			flag = name + "="
		} else if len(arg) > 2 && arg[0] == '-' && arg[1] != '-' {
			flag = arg[:2]
		}
		out[i] = flag + anchor(arg[len(flag):])
	}
	return out
}

// anchor makes a path absolute if there is such a file.
func anchor(path string) string {
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
		if abs, err := filepath.Abs(path); err == nil {
			return abs
		}
	}
	return path
}
