package tape

// A Team is the warps that work on one problem: so many in each of its blocks. Results have the same bits for every
// team.
type Team struct{ Blocks, Warps int }

// MaxWarps is the most in a block, and in a processor. With more, the registers of a large tile would spill.
const MaxWarps = 12

// The least work in a level, on average, for which a warp earns its place at the barrier. A barrier between blocks goes
// through global memory, and takes far longer than one within a block.
const worthInABlock, worthAcrossBlocks = 64, 256

// TeamFor chooses the team for so many problems at once, on a device with so many processors. It shares the device's
// warps among the problems, but gives none of them more than its levels can keep busy.
func TeamFor(p Program, problems, processors int) Team {
	work := 0.0
	for _, in := range p.Instructions {
		work += in.work()
	}
	level := work / float64(max(1, len(p.levels())))
	share := processors * MaxWarps / problems

	if blocks := min(share, int(level/worthAcrossBlocks)) / MaxWarps; blocks > 1 {
		return Team{Blocks: blocks, Warps: MaxWarps}
	}
	return Team{Blocks: 1, Warps: max(1, min(share, int(level/worthInABlock), MaxWarps))}
}

// work estimates an instruction's time on one warp, in units of one entry of a sum.
func (in Instruction) work() float64 {
	const (
		fetch       = 128 // a task costs this much however small it is
		perProduct  = 16  // multiplications in the time of one entry
		perRotation = 100 // the factorisations are serial in two of their three loops
	)
	rows, cols := float64(in.Rows), float64(in.Cols)

	switch in.Op {
	case Product:
		return fetch + max(rows, smallTile)*max(cols, smallTile)*float64(in.Inner)/perProduct
	case Cholesky, InvertLower, Eigen:
		return fetch + perRotation*rows*rows
	}
	return fetch + rows*cols
}
