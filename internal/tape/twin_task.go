package tape

import "math"

// A task is a tile of an instruction, as the twin performs it.
type task struct {
	op                Op
	rows, cols, inner int
	alpha, beta       float64
	out, a, b, c      strided
}

type strided struct {
	data            []float64
	first, row, col int
}

func (m strided) at(i, j int) float64     { return m.data[m.first+i*m.row+j*m.col] }
func (m strided) set(i, j int, v float64) { m.data[m.first+i*m.row+j*m.col] = v }

func decode(words []int32, spaces [][]float64) *task {
	number := func(at int) float64 {
		return math.Float64frombits(uint64(uint32(words[at])) | uint64(uint32(words[at+1]))<<32)
	}
	view := func(at int) strided {
		return strided{spaces[words[at]], int(words[at+1]), int(words[at+2]), int(words[at+3])}
	}
	return &task{
		op:   Op(words[wordOp]),
		rows: int(words[wordRows]), cols: int(words[wordCols]), inner: int(words[wordInner]),
		alpha: number(wordAlpha), beta: number(wordBeta),
		out: view(wordOut), a: view(wordA), b: view(wordB), c: view(wordC),
	}
}

func (t *task) perform() {
	switch t.op {
	case Dot:
		sum := 0.0
		t.each(func(i, j int) { sum += t.a.at(i, j) * t.b.at(i, j) })
		t.store(0, 0, sum)
	case Product:
		t.each(t.product)
	case Cholesky:
		t.each(t.cholesky)
	case InvertLower:
		t.each(t.invertLower)
	case Eigen:
		t.jacobi()
	case Norm:
		t.each(t.norm)
	case Gather:
		t.each(func(i, j int) { t.out.set(i, j, t.a.at(int(t.b.at(i, 0)), j)) })
	case Scatter:
		t.each(func(i, j int) { t.out.set(int(t.b.at(i, 0)), j, t.a.at(i, j)) })
	case Copy, Sqrt, Exp, Log, Tanh, Sigmoid:
		t.each(func(i, j int) { t.store(i, j, t.op.Of(t.a.at(i, j), 0)) })
	default:
		t.each(func(i, j int) { t.store(i, j, t.op.Of(t.a.at(i, j), t.b.at(i, j))) })
	}
}

// each visits the entries row by row.
func (t *task) each(visit func(i, j int)) {
	for i := range t.rows {
		for j := range t.cols {
			visit(i, j)
		}
	}
}

func (t *task) store(i, j int, v float64) {
	v *= t.alpha
	if t.beta != 0 {
		v += t.beta * t.c.at(i, j)
	}
	t.out.set(i, j, v)
}

// Of is the function of one entry, for the ops from Copy on. Those of one operand ignore b.
func (op Op) Of(a, b float64) float64 {
	switch op {
	case Mul:
		return a * b
	case Div:
		return a / b
	case Max:
		return max(a, b)
	case Min:
		return min(a, b)
	case Less:
		return truth(a < b)
	case Equal:
		return truth(a == b)
	case Gate:
		if a == 0 {
			return 0
		}
		return b
	case Sqrt:
		return math.Sqrt(a)
	case Exp:
		return math.Exp(a)
	case Log:
		return math.Log(a)
	case Tanh:
		return math.Tanh(a)
	case Sigmoid:
		return 1 / (1 + math.Exp(-a))
	}
	return a
}

func truth(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

func (t *task) product(i, j int) {
	sum := 0.0
	for k := range t.inner {
		sum += t.a.at(i, k) * t.b.at(k, j)
	}
	t.store(i, j, sum)
}

// norm takes in one more entry of row i. Unlike math.Hypot's, its result is NaN even beside an infinity.
func (t *task) norm(i, j int) {
	before := 0.0
	if j > 0 {
		before = t.out.at(i, 0)
	}
	if entry := t.a.at(i, j); math.IsNaN(before) || math.IsNaN(entry) {
		t.out.set(i, 0, math.NaN())
	} else {
		t.out.set(i, 0, math.Hypot(before, entry))
	}
}

func (t *task) cholesky(i, j int) {
	if j > i {
		t.out.set(i, j, 0)
		return
	}

	rest := t.a.at(i, j)
	for k := range j {
		rest -= t.out.at(i, k) * t.out.at(j, k)
	}
	if i == j {
		t.out.set(i, j, rest/math.Sqrt(rest)) // a pivot of zero gives NaN too
	} else {
		t.out.set(i, j, rest/t.out.at(j, j))
	}
}

func (t *task) invertLower(i, j int) {
	rest := truth(i == j)
	for k := j; k < i; k++ {
		rest -= t.a.at(i, k) * t.out.at(k, j)
	}
	t.out.set(i, j, rest/t.a.at(i, i))
}

// jacobi is the cyclic method of Jacobi: it turns each pair of axes in turn, so that their entry becomes zero.
func (t *task) jacobi() {
	const maxSweeps = 30
	d, w := t.rows, t.out
	t.each(func(i, j int) {
		w.set(i, j, (t.a.at(i, j)+t.a.at(j, i))/2)
		w.set(d+i, j, truth(i == j))
	})

	for range maxSweeps {
		turned := false
		t.each(func(p, q int) {
			if p < q && math.Abs(w.at(p, q)) > 1e-16*math.Sqrt(math.Abs(w.at(p, p)))*math.Sqrt(math.Abs(w.at(q, q))) {
				t.turn(p, q)
				turned = true
			}
		})
		if !turned {
			return
		}
	}
}

func (t *task) turn(p, q int) {
	d, w := t.rows, t.out
	pp, qq := w.at(p, p), w.at(q, q)
	pq := w.at(p, q)

	half := (qq - pp) / 2
	tangent := pq / (half + math.Copysign(math.Hypot(half, pq), half))
	cosine := 1 / math.Sqrt(1+tangent*tangent)
	sine := tangent * cosine

	for k := range 2 * d {
		x, y := w.at(k, p), w.at(k, q)
		w.set(k, p, cosine*x-sine*y)
		w.set(k, q, sine*x+cosine*y)
	}
	for k := range d {
		w.set(p, k, w.at(k, p))
		w.set(q, k, w.at(k, q))
	}

	w.set(p, p, pp-tangent*pq)
	w.set(q, q, qq+tangent*pq)
	w.set(p, q, 0)
	w.set(q, p, 0)
}
