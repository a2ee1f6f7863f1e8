// The interpreter of tapes. A team of warps takes one problem at a time. Each warp has its own list of tasks, and the
// team meets at a barrier between levels. ../twin_task.go is the specification, and ../deal.go lays out the words.

enum Op {
	Done, Product, Dot,
	Cholesky, InvertLower, Eigen, Norm, Gather, Scatter,
	Copy, Mul, Div, Max, Min, Less, Equal, Gate, Sqrt, Exp, Log, Tanh, Sigmoid
};
enum Space { Shared, Own, Scratch };
enum Word { WordOp, WordWaits, WordRows, WordCols, WordInner, WordAlpha, WordBeta = 7, WordOut = 9, WordA = 13, WordB = 17, WordC = 21 };

constexpr unsigned everyLane = ~0u;

struct View {
	double *at;
	long long row;
	int col;
	__device__ double &operator()(int i, int j) const { return at[i * row + (long long)j * col]; }
};

struct Task {
	int op, rows, cols, inner;
	double alpha, beta;
	View out, a, b, c;
	// Left to itself, the compiler fuses a different product in different places, and the bits then depend on the team.
	__device__ double mix(double v, double added) const { return fma(alpha, v, beta * added); }
};

// Adds a 16×4 by 4×8 product to c. Lane 4g + k holds a(g, k), a(g + 8, k) and b(k, g), and columns 2k and 2k + 1 of
// c's rows g and g + 8.
__device__ __forceinline__ void multiply(double (&c)[4], double upper, double lower, double b) {
#if __CUDA_ARCH__ >= 900
	asm volatile("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
		: "+d"(c[0]), "+d"(c[1]), "+d"(c[2]), "+d"(c[3]) : "d"(upper), "d"(lower), "d"(b));
#elif __CUDA_ARCH__ >= 800
	asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%3}, {%0,%1};"
		: "+d"(c[0]), "+d"(c[1]) : "d"(upper), "d"(b));
	asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%3}, {%0,%1};"
		: "+d"(c[2]), "+d"(c[3]) : "d"(lower), "d"(b));
#else
	int lane = threadIdx.x % 32;
	for (int k = 0; k < 4; k++) {
		double u = __shfl_sync(everyLane, upper, k, 4);
		double l = __shfl_sync(everyLane, lower, k, 4);
		double left = __shfl_sync(everyLane, b, lane % 4 * 8 + k);
		double right = __shfl_sync(everyLane, b, lane % 4 * 8 + 4 + k);
		c[0] += u * left;
		c[1] += u * right;
		c[2] += l * left;
		c[3] += l * right;
	}
#endif
}

// A tile of at most 8n × 8n. Rows and columns past its edge repeat the last, and are not stored.
template <int n, int ahead> __device__ __forceinline__ void product(const Task &t, int lane) {
	int g = lane / 4, k = lane % 4;
	double c[n / 2][n][4] = {};
	const double *a[n], *b[n];
#pragma unroll
	for (int i = 0; i < n; i++) {
		a[i] = &t.a(min(8 * i + g, t.rows - 1), k);
		b[i] = &t.b(k, min(8 * i + g, t.cols - 1));
	}

	for (int from = 0; from < t.inner; from += 4 * ahead) {
		double x[ahead][n], y[ahead][n];
#pragma unroll
		for (int s = 0; s < ahead; s++) {
			long long at = from + 4 * s;
			bool inside = at + k < t.inner;
#pragma unroll
			for (int i = 0; i < n; i++) {
				x[s][i] = inside ? a[i][at * t.a.col] : 0;
				y[s][i] = inside ? b[i][at * t.b.row] : 0;
			}
		}
#pragma unroll
		for (int s = 0; s < ahead; s++) {
			if (from + 4 * s >= t.inner) break;
#pragma unroll
			for (int i = 0; i < n / 2; i++)
#pragma unroll
				for (int j = 0; j < n; j++) multiply(c[i][j], x[s][2 * i], x[s][2 * i + 1], y[s][j]);
		}
	}

#pragma unroll
	for (int i = 0; i < n; i++) {
		// All of a row's loads come before its stores, or each would wait for the one before.
		int row = 8 * i + g;
		double added[2 * n];
#pragma unroll
		for (int j = 0; j < 2 * n; j++) {
			int col = j / 2 * 8 + 2 * k + j % 2;
			added[j] = t.beta != 0 && row < t.rows && col < t.cols ? t.c(row, col) : 0;
		}
#pragma unroll
		for (int j = 0; j < 2 * n; j++) {
			int col = j / 2 * 8 + 2 * k + j % 2;
			if (row < t.rows && col < t.cols) t.out(row, col) = t.mix(c[i / 2][j / 2][i % 2 * 2 + j % 2], added[j]);
		}
	}
}

__device__ __noinline__ double slow(int op, double a, double b) {
	switch (op) {
	case Div: return a / b;
	case Max: return a < b || b != b ? b : a;
	case Min: return b < a || b != b ? b : a;
	case Less: return a < b;
	case Equal: return a == b;
	case Gate: return a != 0 ? b : 0;
	case Sqrt: return sqrt(a);
	case Exp: return exp(a);
	case Log: return log(a);
	case Tanh: return tanh(a);
	default: return 1 / (1 + exp(-a));
	}
}

// Entry by entry, or summed for Dot. A task has at most 2¹⁶ entries, so a product finds the row exactly.
template <int ahead> __device__ __forceinline__ void entries(const Task &t, int lane) {
	int count = t.rows * t.cols;
	bool sums = t.op == Dot;
	bool readsB = t.op != Copy && t.op < Sqrt;
	bool readsC = t.beta != 0 && !sums;
	float perColumn = __frcp_rn(t.cols);
	double sum = 0;

	for (int first = lane; first < count; first += 32 * ahead) {
		double a[ahead], b[ahead], c[ahead];
		int i[ahead], j[ahead];
#pragma unroll
		for (int s = 0; s < ahead; s++) {
			int e = min(first + 32 * s, count - 1);
			i[s] = (e + 0.5f) * perColumn;
			j[s] = e - i[s] * t.cols;
			a[s] = t.a(i[s], j[s]);
			b[s] = readsB ? t.b(i[s], j[s]) : 1;
			c[s] = readsC ? t.c(i[s], j[s]) : 0;
		}
#pragma unroll
		for (int s = 0; s < ahead; s++) {
			if (first + 32 * s >= count) break;
			double v = t.op <= Mul ? a[s] * b[s] : slow(t.op, a[s], b[s]);
			if (sums) sum += v;
			else t.out(i[s], j[s]) = t.mix(v, c[s]);
		}
	}
	if (!sums) return;

	for (int by = 16; by > 0; by /= 2) sum += __shfl_xor_sync(everyLane, sum, by);
	if (lane == 0) t.out(0, 0) = t.mix(sum, t.beta != 0 ? t.c(0, 0) : 0);
}

// Gather, or Scatter.
__device__ __noinline__ void moveRows(View out, View a, View index, int rows, int cols, bool gathers, int lane) {
	for (int e = lane; e < rows * cols; e += 32) {
		int i = e / cols, j = e % cols;
		int chosen = index(i, 0);
		out(gathers ? i : chosen, j) = a(gathers ? chosen : i, j);
	}
}

// Each lane takes one row. A power of two brings its largest entry into the range where squares are safe.
__device__ __noinline__ void rowNorms(View out, View a, int rows, int cols, int lane) {
	if (lane >= rows) return;

	double largest = 0;
	for (int j = 0; j < cols; j++) largest = fmax(largest, fabs(a(lane, j)));
	double scale = largest > 0x1p300 ? 0x1p-600 : largest < 0x1p-300 ? 0x1p600 : 1;

	double sum = 0;
	for (int j = 0; j < cols; j++) {
		double x = scale * a(lane, j);
		sum = fma(x, x, sum);
	}
	out(lane, 0) = sqrt(sum) / scale;
}

// The factorisations give each lane one row or column, so d is at most 32.
__device__ __noinline__ void cholesky(View l, View a, int d, int lane) {
	for (int j = 0; j < d; j++) {
		double v = 0;
		if (j <= lane && lane < d) {
			v = a(lane, j);
			for (int k = 0; k < j; k++) v -= l(lane, k) * l(j, k);
		}
		double pivot = sqrt(__shfl_sync(everyLane, v, j));
		if (lane < d) l(lane, j) = lane < j ? 0 : v / pivot;
		__syncwarp();
	}
}

__device__ __noinline__ void invertLower(View x, View l, int d, int lane) {
	for (int i = 0; lane < d && i < d; i++) {
		double v = i == lane;
		for (int k = lane; k < i; k++) v -= l(i, k) * x(k, lane);
		x(i, lane) = v / l(i, i);
	}
}

// Turns the axes p and q of Jacobi's method, so that their entry becomes zero.
__device__ __forceinline__ void turn(View w, int d, int p, int q, int lane) {
	double pp = w(p, p), qq = w(q, q), pq = w(p, q);
	double half = (qq - pp) / 2;
	double tangent = pq / (half + copysign(hypot(half, pq), half));
	double cosine = rsqrt(1 + tangent * tangent);
	double sine = tangent * cosine;
	__syncwarp();

	if (lane < d) {
		double u = w(d + lane, p), v = w(d + lane, q);
		w(d + lane, p) = cosine * u - sine * v;
		w(d + lane, q) = sine * u + cosine * v;
	}
	if (lane < d && lane != p && lane != q) {
		double x = w(p, lane), y = w(q, lane);
		w(lane, p) = w(p, lane) = cosine * x - sine * y;
		w(lane, q) = w(q, lane) = sine * x + cosine * y;
	}
	if (lane == p) {
		w(p, p) = pp - tangent * pq;
		w(q, q) = qq + tangent * pq;
		w(p, q) = w(q, p) = 0;
	}
	__syncwarp();
}

// The result has 2d rows: the rotated matrix, whose diagonal has the values in no order, and then the vectors as columns.
__device__ __noinline__ void eigen(View w, View a, int d, int lane) {
	constexpr int maxSweeps = 30;
	for (int i = 0; lane < d && i < d; i++) {
		w(i, lane) = (a(i, lane) + a(lane, i)) / 2;
		w(d + i, lane) = i == lane;
	}
	__syncwarp();

	bool turned = true;
	for (int sweep = 0; turned && sweep < maxSweeps; sweep++) {
		turned = false;
		for (int p = 0; p < d; p++)
			for (int q = p + 1; q < d; q++)
				if (fabs(w(p, q)) > 1e-16 * sqrt(fabs(w(p, p))) * sqrt(fabs(w(q, q)))) {
					turn(w, d, p, q, lane);
					turned = true;
				}
	}
}

__device__ __forceinline__ void perform(const Task &t, int lane) {
	if (t.op == Dot || t.op >= Copy) t.rows * t.cols <= 32 ? entries<1>(t, lane) : entries<4>(t, lane);
	else if (t.op == Product) max(t.rows, t.cols) <= 16 ? product<2, 4>(t, lane) : product<4, 1>(t, lane);
	else if (t.op >= Gather) moveRows(t.out, t.a, t.b, t.rows, t.cols, t.op == Gather, lane);
	else if (t.op == Norm) rowNorms(t.out, t.a, t.rows, t.cols, lane);
	else if (t.op == Cholesky) cholesky(t.out, t.a, t.rows, lane);
	else if (t.op == InvertLower) invertLower(t.out, t.a, t.rows, lane);
	else eigen(t.out, t.a, t.rows, lane);
}

#ifdef __CUDA_ARCH__
__device__ __forceinline__ void arrive(unsigned *count) {
	asm volatile("red.release.gpu.add.u32 [%0], 1;" ::"l"(count) : "memory");
}

__device__ __forceinline__ unsigned arrived(unsigned *count) {
	unsigned seen;
	asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(seen) : "l"(count) : "memory");
	return seen;
}
#endif

// A team of several blocks counts its arrivals in global memory, so all its blocks must be resident: launch cooperatively.
__device__ __forceinline__ void meet(unsigned *arrivals, unsigned &expected, int blocks) {
	__syncthreads();
	if (blocks == 1) return;

	expected += blocks;
	if (threadIdx.x == 0) {
		arrive(arrivals);
		while ((int)(arrived(arrivals) - expected) < 0) {}
	}
	__syncthreads();
}

// The kernel's one argument. The type arguments of gpu.go has the same fields.
struct Arguments {
	const int *words, *starts; // warp w's tasks begin with number starts[w]
	unsigned *arrivals;        // 32 words for each team
	double *shared, *own, *scratch;
	long long ownStride, scratchStride;
	long long when; // a problem whose own memory has 0 there is passed over, unless this is negative
	long long problems, blocks;
};

// Each lane holds one word of a task, so the next task is fetched while this one runs.
// With more than 12 warps in a block, the large tile's registers would spill.
extern "C" __global__ void __launch_bounds__(384, 1) run(const Arguments at) {
	int blocks = at.blocks;
	int team = blockIdx.x / blocks;
	int warp = threadIdx.x / 32 * blocks + blockIdx.x % blocks;
	int lane = threadIdx.x % 32;
	unsigned expected = 0;

	for (int problem = team; problem < at.problems; problem += gridDim.x / blocks) {
		if (at.when >= 0 && at.own[problem * at.ownStride + at.when] == 0) continue;

		const int *next = at.words + 32ll * at.starts[warp] + lane;
		for (int coming = *next;;) {
			int mine = coming;
			next += 32;
			coming = *next;

			auto word = [&](int i) { return __shfl_sync(everyLane, mine, i); };
			auto number = [&](int i) { return __hiloint2double(word(i + 1), word(i)); };
			auto view = [&](int i) {
				int space = word(i);
				double *base = at.shared;
				if (space == Own) base = at.own + problem * at.ownStride;
				if (space == Scratch) base = at.scratch + team * at.scratchStride;
				return View{base + word(i + 1), word(i + 2), word(i + 3)};
			};
			Task t{
				word(WordOp), word(WordRows), word(WordCols), word(WordInner), number(WordAlpha), number(WordBeta),
				view(WordOut), view(WordA), view(WordB), view(WordC),
			};

			for (int waits = word(WordWaits); waits > 0; waits--) meet(at.arrivals + 32 * team, expected, blocks);
			if (t.op == Done) break;

			perform(t, lane);
			__syncwarp();
		}
	}
}
