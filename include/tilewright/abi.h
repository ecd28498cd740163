/* The calling convention shared by generated code and the runtime.
 *
 * This header is plain C and stands alone. Pointers are 4 or 8 bytes wide, so a code generator takes field
 * offsets from its target's data layout, never from the host's. No exception crosses these functions. */
#ifndef TILEWRIGHT_ABI_H_
#define TILEWRIGHT_ABI_H_

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Fields are only ever added, at the end of TwEnv, and each addition raises this number. */
#define TW_ABI_VERSION 2

/* The alignment in bytes of scratch memory, of the arena and of each weight: that of the widest vector. */
#define TW_ALIGNMENT 128

/* Device types and type codes have DLPack's values. */
enum {
  TW_DEVICE_CPU = 1,
  TW_DEVICE_CUDA = 2,
  TW_DEVICE_OPENCL = 4,
  TW_DEVICE_VULKAN = 7,
  TW_DEVICE_HEXAGON = 16
};
enum {
  TW_TYPE_INT = 0,
  TW_TYPE_UINT = 1,
  TW_TYPE_FLOAT = 2,
  TW_TYPE_HANDLE = 3,
  TW_TYPE_BFLOAT = 4,
  TW_TYPE_BOOL = 6
};

typedef struct TwDevice {
  int32_t type;
  int32_t id;
} TwDevice;

/* float32 is {TW_TYPE_FLOAT, 32, 1}. bool is {TW_TYPE_BOOL, 8, 1}: one byte, 0 or 1. */
typedef struct TwDataType {
  uint8_t code;
  uint8_t bits;
  uint16_t lanes;
} TwDataType;

/* A view of a tensor, with the layout of DLPack's DLTensor. */
typedef struct TwTensor {
  void* data;
  TwDevice device;
  int32_t ndim;
  TwDataType dtype;
  int64_t* shape;
  int64_t* strides; /* In elements. Null means dense and row-major. */
  uint64_t byte_offset;
} TwTensor;

enum {
  TW_VALUE_NONE = 0,
  TW_VALUE_INT = 1,
  TW_VALUE_FLOAT = 2,
  TW_VALUE_POINTER = 3,
  TW_VALUE_TENSOR = 4,
  TW_VALUE_STRING = 5
};

enum {
  TW_VALUE_READ_ONLY = 1, /* A tensor that must not be written. */
  TW_VALUE_UNSIGNED = 2   /* An integer whose bits are a uint64. */
};

/* An argument or a result: 16 bytes on every target, with the payload at offset 8. */
typedef struct TwValue {
  int32_t tag;
  int32_t flags;
  union {
    int64_t int64;
    double float64;
    void* pointer;
    TwTensor* tensor;
    const char* string;
  } as;
} TwValue;

typedef struct TwEnv TwEnv;

/* The one signature. Returns 0 on success; otherwise reports why through env->report_error first.
 *
 * A model's kernel is given raw data pointers (TW_VALUE_POINTER) and symbolic dimensions (TW_VALUE_INT),
 * which it need not check, and leaves `result` alone. It may assume that the model's inputs and outputs are
 * aligned to their element (on Hexagon, to TW_ALIGNMENT), and that no output overlaps an input. A kernel
 * library exports one symbol a kernel, and imports only the C functions that its kernels call by name. */
typedef int32_t (*TwFunction)(const TwEnv* env, const TwValue* args, int32_t count, TwValue* result);

/* Runs iterations [begin, end) of a parallel loop; the range is never empty. Returns 0 on success.
 * Each thread has an environment of its own: a task uses the `env` that it is given, never a captured one. */
typedef int32_t (*TwTask)(const TwEnv* env, void* closure, int64_t begin, int64_t end);

/* All that generated code may ask of its surroundings. */
struct TwEnv {
  uint32_t version; /* TW_ABI_VERSION of the runtime. */
  int32_t threads;  /* The most threads that parallel_for uses. */

  /* Calls `task` on disjoint ranges that cover [0, count), and returns when all are done. Does nothing if
   * count <= 0. A nested call runs serially. Returns the first non-zero status, after which the remaining
   * ranges may be skipped. */
  int32_t (*parallel_for)(const TwEnv* env, TwTask task, void* closure, int64_t count);

  /* Uninitialised memory aligned to TW_ALIGNMENT, from this thread's stack of scratch memory; other threads
   * may use it while it lives. On failure, reports the error and returns null, and the caller returns
   * non-zero. Calls no allocator once the stack has grown to its working size. */
  void* (*scratch_alloc)(const TwEnv* env, int64_t bytes);

  /* Frees `memory` and all that this thread allocated after it. A function or task that fails need not free.
   */
  void (*scratch_free)(const TwEnv* env, void* memory);

  /* Records why the call is about to fail; the first report wins. Each `{}` in `message` takes the next of
   * the `count` values, and `{{` and `}}` are literal braces. */
  void (*report_error)(const TwEnv* env, const char* message, const int64_t* values, int32_t count);

  /* Always null, since a host program launches the kernels of a GPU. The field keeps those after it in their
   * places. */
  int32_t (*launch)(const TwEnv* env, int32_t kernel, const int64_t* extents, const TwValue* args,
                    int32_t count);

  void* context; /* Private to whoever made this environment. */

  /* Calls the function that is registered as `name`, and returns its status. The caller sets `result->tag` to
   * the kind of value that it wants: an integer, a float, a pointer, or none. */
  int32_t (*call_packed)(const TwEnv* env, const char* name, const TwValue* args, int32_t count,
                         TwValue* result);

  /* Like scratch_alloc and scratch_free, in a Hexagon's VTCM, which all threads share. `name` is for the
   * error. Each block is freed by itself. Null on any other machine. */
  void* (*vtcm_alloc)(const TwEnv* env, int64_t bytes, const char* name);
  void (*vtcm_free)(const TwEnv* env, void* memory);
};

#ifdef __cplusplus
}
#endif

#endif /* TILEWRIGHT_ABI_H_ */
