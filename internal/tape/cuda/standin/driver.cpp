// A stand-in for libcuda.so.1, for tests on a machine with no GPU. It runs tape.cu itself, in the host's memory.
//
//   ./build.sh DIR && LD_LIBRARY_PATH=DIR go test ...
//
// It says nothing about speed, the mma instructions, or the order of work on streams: every call ends before it returns.
// These variables of the environment make it play a machine that is at fault:
//
//   STANDIN_VERSION      the driver's, as in 12040
//   STANDIN_DEVICES      the number of GPUs
//   STANDIN_MEMORY       in bytes
//   STANDIN_WRONG_FROM   kernels for this compute capability, such as 80, or a later one spoil their first result
//   STANDIN_LAUNCHES     after so many, every call fails, as it does on a GPU that has fallen off the bus
#include <map>
#include <mutex>
#include <string>

#include "fibres.h"

namespace {

enum Status { ok, invalid = 1, noMemory = 2, noDevice = 100, badDevice = 101, noContext = 201, failed = 719, tooLarge = 720 };
constexpr int processors = 8, maxWarps = 12;

std::mutex lock;
std::map<char *, size_t> allocations;
long long launches, waits;
thread_local int contexts;

long long setting(const char *name, long long otherwise) {
	const char *text = getenv(name);
	return text ? atoll(text) : otherwise;
}

size_t room() {
	size_t left = setting("STANDIN_MEMORY", 4ll << 30);
	for (auto [at, bytes] : allocations) left -= bytes;
	return left;
}

// Does the work if a context is current and the bytes lie in one allocation.
template <class F> int within(const void *address, size_t bytes, F work) {
	std::lock_guard guard(lock);
	if (!contexts) return noContext;
	if (launches > setting("STANDIN_LAUNCHES", launches)) return failed;

	char *at = (char *)address;
	auto next = allocations.upper_bound(at);
	if (next == allocations.begin() || at + bytes > std::prev(next)->first + std::prev(next)->second) return invalid;

	work();
	return ok;
}

int start(intptr_t kernel, unsigned blocks, unsigned threads, Arguments **list) {
	if (threads > 32 * maxWarps) return tooLarge;

	const Arguments &at = *list[0];
	return within(at.words, 1, [&] {
		launches++;
		launch(blocks, threads, at);
		if (kernel >= setting("STANDIN_WRONG_FROM", 1000)) at.own[0] += 1e-3;
	});
}

} // namespace

extern "C" {

// Counts the calls in which the host would have waited for a GPU.
long long standinWaits() { return waits; }

int cuGetErrorString(int status, const char **text) {
	switch (status) {
	case noMemory: *text = "out of memory"; break;
	case noDevice: *text = "no CUDA-capable device is detected"; break;
	case failed: *text = "unspecified launch failure"; break;
	default: *text = "refused by the stand-in";
	}
	return ok;
}

int cuDriverGetVersion(int *version) { return *version = setting("STANDIN_VERSION", 12040), ok; }
int cuInit(unsigned) { return setting("STANDIN_DEVICES", 1) ? ok : noDevice; }
int cuDeviceGetCount(int *count) { return *count = setting("STANDIN_DEVICES", 1), ok; }
int cuDeviceGet(int *device, int index) { return *device = index, index < setting("STANDIN_DEVICES", 1) ? ok : badDevice; }
int cuDeviceGetName(char *name, int size, int device) { return snprintf(name, size, "stand-in %d", device), ok; }

int cuDeviceGetAttribute(int *value, int which, int) {
	enum { processorCount = 16, major = 75, cooperative = 95 };
	*value = which == processorCount ? processors : which == major ? 9 : which == cooperative;
	return ok;
}

int cuDevicePrimaryCtxRetain(void **context, int) { return *context = &lock, ok; }
int cuCtxPushCurrent_v2(void *context) { return context == &lock ? contexts++, ok : noContext; }
int cuCtxPopCurrent_v2(void **) { return contexts ? contexts--, ok : noContext; }

// A module, and its kernel, are known by their compute capability.
int cuModuleLoadData(intptr_t *module, const char *ptx) {
	const char *target = strstr(ptx, ".target sm_");
	if (!target || !strstr(ptx, ".entry run")) return invalid;
	*module = atoi(target + strlen(".target sm_"));
	return ok;
}

int cuModuleGetFunction(intptr_t *kernel, intptr_t module, const char *name) {
	*kernel = module;
	return strcmp(name, "run") ? invalid : ok;
}

int cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, void *, int, size_t) { return *blocks = 1, ok; }
int cuStreamSynchronize(void *) { return waits++, contexts ? ok : noContext; }

int cuMemGetInfo_v2(size_t *free, size_t *total) {
	std::lock_guard guard(lock);
	*free = *total = room();
	return contexts ? ok : noContext;
}

int cuMemAlloc_v2(char **at, size_t bytes) {
	std::lock_guard guard(lock);
	if (!contexts) return noContext;
	if (bytes > room()) return noMemory;

	*at = (char *)memset(malloc(bytes), 0xff, bytes); // NaN
	allocations[*at] = bytes;
	return ok;
}

int cuMemFree_v2(char *at) { return within(at, 1, [&] { allocations.erase(at), free(at); }); }
int cuMemcpyHtoD_v2(char *to, char *from, size_t n) { return waits++, within(to, n, [&] { memcpy(to, from, n); }); }
int cuMemcpyDtoH_v2(char *to, char *from, size_t n) { return waits++, within(from, n, [&] { memcpy(to, from, n); }); }

int cuMemsetD32Async(unsigned *at, unsigned value, size_t n, void *) {
	return within(at, 4 * n, [&] { std::fill_n(at, n, value); });
}

int cuLaunchKernel(intptr_t kernel, unsigned blocks, unsigned, unsigned, unsigned threads, unsigned, unsigned, unsigned,
	void *, Arguments **list, void **extra) {
	return extra || list[0]->blocks > 1 ? invalid : start(kernel, blocks, threads, list);
}

int cuLaunchCooperativeKernel(intptr_t kernel, unsigned blocks, unsigned, unsigned, unsigned threads, unsigned, unsigned,
	unsigned, void *, Arguments **list) {
	return blocks > processors ? tooLarge : start(kernel, blocks, threads, list);
}
}
