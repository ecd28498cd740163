/* Prints what this machine reaches on THREADS threads: float32 FLOP/s with nothing but multiply-adds, or
 * bytes a second with nothing but reads from memory.
 *
 *   peak flops|bytes THREADS */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX__)
#define LANES 8
#else
#define LANES 4
#endif

/* Independent sums: enough to cover latency times issue width, and few enough to stay in registers. */
#if defined(__aarch64__)
#define CHAINS 24
#else
#define CHAINS 12
#endif

#define STEPS 10000000
#define TRIALS 12
/* Each thread reads so much, in a few streams, each fetched ahead. */
#define BYTES (256 << 20)
#define STREAMS 4
#define AHEAD 2048

typedef float Vector __attribute__((vector_size(LANES * sizeof(float))));

static pthread_barrier_t barrier;
static int reads;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static void multiply_add(void) {
  volatile Vector opaque = (Vector){0} + 0.5f;
  const Vector factor = opaque;
  Vector sums[CHAINS];
  for (int i = 0; i < CHAINS; ++i) sums[i] = opaque;
  for (int step = 0; step < STEPS; ++step) {
#pragma GCC unroll 24
    for (int i = 0; i < CHAINS; ++i) sums[i] = sums[i] * factor + factor;
  }
  for (int i = 0; i < CHAINS; ++i) opaque = sums[i];
}

static void read_all(const char* memory) {
  Vector sums[STREAMS] = {0};
  for (size_t at = 0; at < BYTES / STREAMS; at += sizeof(Vector)) {
    for (size_t i = 0; i < STREAMS; ++i) {
      __builtin_prefetch(memory + i * (BYTES / STREAMS) + at + AHEAD);
      sums[i] += *(const Vector*)(memory + i * (BYTES / STREAMS) + at);
    }
  }
  volatile Vector opaque;
  for (int i = 0; i < STREAMS; ++i) opaque = sums[i];
  (void)opaque;
}

/* Stores the shortest time in which all threads finished a trial. */
static void* run_trials(void* shortest) {
  double best = 1e9;
  char* memory = reads ? aligned_alloc(2 << 20, BYTES) : NULL;
  if (reads && !memory) abort();
  if (reads) {
    madvise(memory, BYTES, MADV_HUGEPAGE);
    for (size_t at = 0; at < BYTES / sizeof(float); ++at) ((float*)memory)[at] = 1;
  }
  for (int trial = 0; trial < TRIALS; ++trial) {
    const double start = now();
    pthread_barrier_wait(&barrier);
    reads ? read_all(memory) : multiply_add();
    pthread_barrier_wait(&barrier);
    const double taken = now() - start;
    if (taken < best) best = taken;
  }
  free(memory);
  if (shortest) *(double*)shortest = best;
  return NULL;
}

int main(int argc, char** argv) {
  const int threads = argc == 3 ? atoi(argv[2]) : 0;
  if (threads < 1) {
    fputs("usage: peak flops|bytes THREADS\n", stderr);
    return EXIT_FAILURE;
  }
  reads = strcmp(argv[1], "bytes") == 0;
  pthread_barrier_init(&barrier, NULL, (unsigned)threads);
  for (int i = 1; i < threads; ++i) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, run_trials, NULL) != 0) return EXIT_FAILURE;
  }
  double seconds = 0;
  run_trials(&seconds);
  printf("%.0f\n", (reads ? BYTES : 2.0 * LANES * CHAINS * STEPS) * threads / seconds);
  return EXIT_SUCCESS;
}
