//go:build linux && (amd64 || arm64) && !nogpu

package cuda

import (
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"github.com/spdopt/spdopt/internal/tape"
)

const (
	lanes        = 32
	arrivalWords = 32 // each team's counter has a cache line to itself

	// maxWork bounds the work of one warp in one launch, to about a second on a card that is slow in float64. A GPU
	// that also drives a screen stops a kernel that runs for several.
	maxWork = 1e8
)

// arguments are the Arguments of tape.cu.
type arguments struct {
	words, starts, arrivals  tape.Address
	shared, own, scratch     tape.Address
	ownStride, scratchStride int64
	when                     int64
	problems, blocks         int64
}

// loaded is a plan on a GPU.
type loaded struct {
	gpu   *gpu
	team  tape.Team
	teams int
	wave  int // the most problems in one launch
	fixed arguments
}

func (g *gpu) Load(p *tape.Plan) (tape.Loaded, error) {
	var resident int32 // blocks in one processor
	err := g.do("cuOccupancyMaxActiveBlocksPerMultiprocessor",
		uintptr(unsafe.Pointer(&resident)), g.kernel, uintptr(lanes*p.Team.Warps), 0)
	if err != nil {
		return nil, err
	}

	teams := int(resident) * g.processors / p.Team.Blocks
	if teams == 0 {
		return nil, fmt.Errorf("a team of %d blocks does not fit on the %s", p.Team.Blocks, g.name)
	}
	turns := maxWork / (1 + p.Work/float64(p.Team.Blocks*p.Team.Warps))
	l := &loaded{gpu: g, team: p.Team, teams: teams, wave: teams * max(1, int(turns))}

	all := slices.Concat(p.Words, make([]int32, arrivalWords*teams), p.Starts)
	words, err := g.Allocate((len(all) + 1) / 2)
	if err != nil {
		return nil, err
	}
	if err := write(g, words, all); err != nil {
		return nil, errors.Join(err, g.Free(words))
	}

	l.fixed = arguments{
		words:         words,
		arrivals:      words + tape.Address(4*len(p.Words)),
		starts:        words + tape.Address(4*(len(all)-len(p.Starts))),
		scratchStride: int64(p.Scratch),
		when:          int64(p.When),
		blocks:        int64(p.Team.Blocks),
	}
	return l, nil
}

func (l *loaded) Teams() int   { return l.teams }
func (l *loaded) Close() error { return l.gpu.Free(l.fixed.words) }

func (l *loaded) Run(at tape.Launch) error {
	for first := 0; first < at.Problems; first += l.wave {
		args := l.fixed
		args.shared, args.scratch = at.Shared, at.Scratch
		args.own, args.ownStride = at.Own.Plus(first*at.Stride), int64(at.Stride)
		args.problems = int64(min(l.wave, at.Problems-first))

		if err := l.launch(&args, uintptr(at.Stream)); err != nil {
			return err
		}
	}
	return nil
}

func (l *loaded) launch(args *arguments, stream uintptr) error {
	teams := min(l.teams, int(args.problems))
	blocks, threads := uintptr(teams*l.team.Blocks), uintptr(lanes*l.team.Warps)
	list := [...]*arguments{args}

	if l.team.Blocks == 1 {
		return l.gpu.do("cuLaunchKernel",
			l.gpu.kernel, blocks, 1, 1, threads, 1, 1, 0, stream, uintptr(unsafe.Pointer(&list)), 0)
	}

	if err := l.gpu.do("cuMemsetD32Async", uintptr(args.arrivals), 0, uintptr(arrivalWords*teams), stream); err != nil {
		return err
	}
	return l.gpu.do("cuLaunchCooperativeKernel",
		l.gpu.kernel, blocks, 1, 1, threads, 1, 1, 0, stream, uintptr(unsafe.Pointer(&list)))
}
