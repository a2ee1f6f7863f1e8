package kernel

// LSTM is the elementwise part of a cell. The pre-activations zx + zh and the gates have four
// planes of the size of c, in the order forget, input, output, candidate:
//
//	c = σ(z₀) ⊙ cPrev + σ(z₁) ⊙ tanh(z₃)
//	h = σ(z₂) ⊙ tanh(c)
//
// If zx already holds the sum, zh is nil.
func LSTM(gates, c, h, tanhC, zx, zh, cPrev []float64) {
	n := len(c)
	need(4*n, gates, zx)
	need(n, h, tanhC, cPrev)
	if zh != nil {
		Add(gates[:4*n], zx, zh)
		zx = gates
	}

	sigmoid(gates[:3*n], zx[:3*n])
	tanh(gates[3*n:4*n], zx[3*n:4*n])
	cell(c, h, tanhC, gates, cPrev)
}

func cellGo[T float](c, h, tanhC, gates, cPrev []T) {
	n := len(c)
	for j := range c {
		c[j] = gates[j]*cPrev[j] + gates[n+j]*gates[3*n+j]
	}
	tanhGo(tanhC, c)
	hadamardGo(h[:n], gates[2*n:], tanhC)
}

// LSTMBackward is the backward pass of [LSTM]; dc or dh may be nil for zero.
func LSTMBackward(dz, dcPrev, dc, dh, gates, tanhC, cPrev []float64) {
	n := len(cPrev)
	need(4*n, dz, gates)
	need(n, dcPrev, tanhC)
	if dc != nil {
		need(n, dc)
	}
	if dh != nil {
		need(n, dh)
	}
	cellBackward(dz, dcPrev, dc, dh, gates, tanhC, cPrev)
}

func cellBackwardGo[T float](dz, dcPrev, dc, dh, gates, tanhC, cPrev []T) {
	n := len(cPrev)
	for j, t := range tanhC[:n] {
		f, i := gates[j], gates[n+j]
		o, u := gates[2*n+j], gates[3*n+j]
		var gc, gh T
		if dc != nil {
			gc = dc[j]
		}
		if dh != nil {
			gh = dh[j]
		}

		gc += gh * o * (1 - t*t)
		dz[j] = gc * cPrev[j] * f * (1 - f)
		dz[n+j] = gc * u * i * (1 - i)
		dz[2*n+j] = gh * t * o * (1 - o)
		dz[3*n+j] = gc * i * (1 - u*u)
		dcPrev[j] = gc * f
	}
}
