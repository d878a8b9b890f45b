package job

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"

	"ibstress/internal/exit"
	"ibstress/internal/human"
	"ibstress/internal/option"
)

// Rank is a process's place among so many, counted from 0.
type Rank struct{ Index, Of int }

// String returns the rank as I/N.
func (r Rank) String() string { return fmt.Sprint(r.Index, "/", r.Of) }

// maxRanks is the most ranks that a launch may have.
const maxRanks = 1 << 16

var rankForm = option.Form[Rank]{Parse: func(text string) (Rank, error) {
	index, of, _ := strings.Cut(text, "/")
	i, errI := strconv.Atoi(index)
	n, errN := strconv.Atoi(of)
	if errI != nil || errN != nil || i < 0 || i >= n || n > maxRanks {
		return Rank{}, fmt.Errorf("%q is not a rank and a number of ranks, such as 0/4 to 3/4", text)
	}
	return Rank{i, n}, nil
}}

// Span returns where the rank's share of n things begins and ends.
func (r Rank) Span(n int) (first, limit int) { return n * r.Index / r.Of, n * (r.Index + 1) / r.Of }

// checkPorts refuses a list that is too short to give each rank a port.
func (r Rank) checkPorts(n int) error {
	if n < r.Of {
		return exit.Usagef("%s cannot be shared among %d ranks", human.Plural(n, "port"), r.Of)
	}
	return nil
}

// Launch is what the ranks of a run have in common.
type Launch struct {
	// Name is empty if nothing tells launches apart.
	Name string
	// sameFlags says that a launcher has started the ranks, and so given all the same flags.
	sameFlags bool
	// onHost is how many ranks it has started on this host, this one too; 0 if it does not tell.
	onHost int
}

// launchers lists the variables in which launchers give the rank, the number of
// ranks and the name of the launch. mpirun comes first, as it may run within a
// Slurm job. SLURM_STEP_NUM_TASKS is set by srun alone: a batch script that calls
// ibstress directly has SLURM_PROCID and SLURM_NTASKS, but is no rank.
var launchers = []struct {
	rank, size string
	launch     []string
}{
	{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", []string{"PMIX_NAMESPACE"}},
	{"PMI_RANK", "PMI_SIZE", []string{"SLURM_JOB_ID", "SLURM_STEP_ID"}},
	{"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", []string{"SLURM_JOB_ID", "SLURM_STEP_ID"}},
}

// askLauncher takes the rank and the launch from srun or mpirun. Without either, the process is alone.
func askLauncher() (Rank, Launch, error) {
	for _, l := range launchers {
		index, size := os.Getenv(l.rank), os.Getenv(l.size)
		if index == "" || size == "" {
			continue
		}
		rank, err := rankForm.Parse(index + "/" + size)
		if err != nil {
			return rank, Launch{}, fmt.Errorf("%s/%s: %w", l.rank, l.size, err)
		}
		var parts []string
		for _, name := range l.launch {
			parts = append(parts, os.Getenv(name))
		}
		return rank, Launch{Name: strings.Trim(strings.Join(parts, "."), "."), sameFlags: true, onHost: ranksOnHost()}, nil
	}
	return Rank{Of: 1}, Launch{}, nil
}

// ranksOnHost asks Open MPI, MPICH and srun, which lists the host's ranks.
func ranksOnHost() int {
	n, _ := strconv.Atoi(cmp.Or(os.Getenv("OMPI_COMM_WORLD_LOCAL_SIZE"), os.Getenv("MPI_LOCALNRANKS")))
	return cmp.Or(n, len(strings.FieldsFunc(os.Getenv("SLURM_GTIDS"), func(r rune) bool { return r == ',' })))
}

// runID tells this run's temporary groups from those of others. The ranks of a launch agree on it.
func (p *Plan) runID() uint32 {
	if p.Rank.Of == 1 || p.Launch.Name == "" {
		return rand.Uint32()
	}
	h := fnv.New32a()
	h.Write([]byte(p.Launch.Name))
	return h.Sum32()
}

// rankMark stands for the rank in the name of a file.
const rankMark = "{rank}"
