package memory

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestWorkMustFitBesideTheLedgerAndItsInputCountsOnce(t *testing.T) {
	var heard float64
	ledger := &Ledger{Held: 3000, Admitted: func(need float64) { heard = need }}
	ctx, input := WithLedger(WithLimit(t.Context(), 4000), ledger), make([]float64, 100)

	assert.NoError(t, Admit(ctx, 1000, input))
	assert.Equal(t, 4000.0, heard)
	assert.ErrorIs(t, Admit(ctx, 1001, input), ErrTooMuch)

	ledger.Held = 0 // as for an input that the program has not entered
	assert.NoError(t, Admit(ctx, 3200, input))
	assert.ErrorIs(t, Admit(ctx, 3201, input), ErrTooMuch)
}
