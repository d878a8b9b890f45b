// Package shard tells a process its rank in a launch, and its share of the work.
package shard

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
)

// Shard is a process's place among the ranks of a launch.
type Shard struct {
	Rank, Of int
	// Launch is the same for all ranks of a launch, or empty if nothing tells launches apart.
	Launch string
	// Launched says that a launcher gave the rank, and so all ranks the same flags.
	Launched bool
	// OnHost is how many ranks the launcher has started on this host, this one too; 0 if it does not tell.
	OnHost int
}

// maxRanks is the most ranks that a launch may have.
const maxRanks = 1 << 16

// Parse reads a rank and the number of ranks, as I/N.
func (s *Shard) Parse(text string) error {
	rank, of, _ := strings.Cut(text, "/")
	i, errI := strconv.Atoi(rank)
	n, errN := strconv.Atoi(of)
	if errI != nil || errN != nil || i < 0 || i >= n || n > maxRanks {
		return fmt.Errorf("%q is not a rank and a number of ranks, such as 0/4 to 3/4", text)
	}
	s.Rank, s.Of = i, n
	return nil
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

// FromLauncher takes the rank and the launch from srun or mpirun, if one has started this process.
func (s *Shard) FromLauncher() error {
	for _, l := range launchers {
		rank, size := os.Getenv(l.rank), os.Getenv(l.size)
		if rank == "" || size == "" {
			continue
		}
		if err := s.Parse(rank + "/" + size); err != nil {
			return fmt.Errorf("%s/%s: %w", l.rank, l.size, err)
		}
		var parts []string
		for _, name := range l.launch {
			parts = append(parts, os.Getenv(name))
		}
		s.Launch, s.Launched, s.OnHost = strings.Trim(strings.Join(parts, "."), "."), true, ranksOnHost()
		break
	}
	return nil
}

// ranksOnHost asks Open MPI, MPICH and srun, which lists the host's ranks.
func ranksOnHost() int {
	n, _ := strconv.Atoi(cmp.Or(os.Getenv("OMPI_COMM_WORLD_LOCAL_SIZE"), os.Getenv("MPI_LOCALNRANKS")))
	return cmp.Or(n, len(strings.FieldsFunc(os.Getenv("SLURM_GTIDS"), func(r rune) bool { return r == ',' })))
}

// RunID tells this run's temporary groups from those of others. The ranks of a launch agree on it.
func (s Shard) RunID() uint32 {
	if s.Of == 1 || s.Launch == "" {
		return rand.Uint32()
	}
	h := fnv.New32a()
	h.Write([]byte(s.Launch))
	return h.Sum32()
}

// Span returns where the rank's share of n things begins and ends.
func (s Shard) Span(n int) (first, limit int) { return n * s.Rank / s.Of, n * (s.Rank + 1) / s.Of }

// RankMark stands for the rank in the name of a file.
const RankMark = "{rank}"

// FileName returns a file's name with the rank filled in.
func (s Shard) FileName(name string) string {
	return strings.ReplaceAll(name, RankMark, strconv.Itoa(s.Rank))
}

// CheckPorts refuses a list that is too short to give each rank a port.
func (s Shard) CheckPorts(n int) error {
	if n < s.Of {
		return exit.Usagef("%s cannot be shared among %d ranks", human.Plural(n, "port"), s.Of)
	}
	return nil
}
