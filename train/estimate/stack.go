package estimate

import (
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
)

// A Stack is a [batch.Matrices] or an [spd.Matrices]. The first is a plain array; for a complex model it holds real
// forms, from [spd.Hermitian.Real]. The second knows whether it is complex, and may lie outside memory.
type Stack interface{ Forms() batch.Matrices }

// stackOf gives a Stack the one form that it has past the entry. It is told what a plain array holds.
func stackOf(x Stack, hermitian bool) spd.Matrices {
	switch x := x.(type) {
	case nil:
		return spd.Of(batch.Matrices{}, hermitian)
	case spd.Matrices:
		return x
	}
	return spd.Of(x.Forms(), hermitian)
}
