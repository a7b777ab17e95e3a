/* Device memory for communication libraries, such as an MPI library's GPU layer. C99 and C++.
 *
 * The functions are in libjaxe.so (`jaxe.memory.library_path()`), need no Python, and may be called
 * from any thread. They see the devices and the arrays that JAX has in the same process. Each
 * returns JAXE_MEMORY_OK or another status, with a message in jaxe_memory_last_error(). */
#ifndef JAXE_MEMORY_H_
#define JAXE_MEMORY_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-use-using, readability-identifier-naming): this is C. */

/* The values are those of XLA's status codes, whose others may come too. */
enum {
  JAXE_MEMORY_OK = 0,
  JAXE_MEMORY_INVALID = 3,   /* a wrong argument, or a malformed handle */
  JAXE_MEMORY_NOT_FOUND = 5, /* no device, or a stale handle */
  JAXE_MEMORY_DENIED = 7,    /* a handle of another user */
  JAXE_MEMORY_EXHAUSTED = 8,
  JAXE_MEMORY_NOT_READY = 9, /* not initialised, or a setting is missing */
  JAXE_MEMORY_UNSUPPORTED = 12
};

/* Kinds of memory. */
enum {
  JAXE_MEMORY_UNREGISTERED_HOST = 0,
  JAXE_MEMORY_REGISTERED_HOST = 1, /* pinned */
  JAXE_MEMORY_DEVICE = 2,
  JAXE_MEMORY_SHARED = 3 /* migrates between the host and its device */
};

enum { JAXE_MEMORY_OPENCL = 1, JAXE_MEMORY_LEVEL_ZERO = 2 };

typedef struct {
  int32_t id;       /* as jax.Device.local_hardware_id */
  int32_t api;      /* JAXE_MEMORY_OPENCL or JAXE_MEMORY_LEVEL_ZERO */
  uint64_t node_id; /* the same in all processes of the machine, whatever ZE_AFFINITY_MASK is */
  void* platform;   /* cl_platform_id or ze_driver_handle_t */
  void* device;     /* cl_device_id or ze_device_handle_t */
  void* context;    /* cl_context or ze_context_handle_t */
} jaxe_memory_device;

typedef struct {
  int32_t kind;
  int32_t device; /* -1 for the user's own host memory */
  void* base;     /* of the allocation, or of an array's block in the pool; null if unregistered */
  size_t size;    /* a block may be larger than its array */
} jaxe_memory_pointer;

/* Plain bytes, to send to another process of the same user on the same machine. */
typedef struct {
  char bytes[64];
} jaxe_memory_handle;

/* Is called, on any thread, just before memory is freed or returns to the pool. */
typedef void (*jaxe_memory_free_hook)(void* base, size_t size, void* user_data);

/* NOLINTEND(modernize-use-using, readability-identifier-naming) */

/* Of this thread's last failure, and valid until its next. */
const char* jaxe_memory_last_error(void);

/* Calls are counted. The last finalize undoes all that was done through these functions. */
int jaxe_memory_init(void);
int jaxe_memory_finalize(void);

/* Ids run from 0 to the count. */
int jaxe_memory_device_count(int* count);
int jaxe_memory_get_device(int id, jaxe_memory_device* device);

/* Of any kind but unregistered. The memory is aligned to 64 bytes. */
int jaxe_memory_allocate(int kind, int device, size_t size, void** pointer);
int jaxe_memory_free(void* pointer);

/* Pins the user's host memory where the driver can. Ranges must not overlap. */
int jaxe_memory_register(void* base, size_t size);
int jaxe_memory_unregister(void* base);

/* Takes any pointer, interior ones too. */
int jaxe_memory_query(const void* pointer, jaxe_memory_pointer* answer);

/* Between any kinds and devices, without overlap. Returns when done. It does not wait for JAX's
 * programs, so an array must be ready. */
int jaxe_memory_copy(void* destination, const void* source, size_t size);

/* A hook must not add or remove hooks. It has ended all of its calls once it is removed. */
int jaxe_memory_add_free_hook(jaxe_memory_free_hook hook, void* user_data);
int jaxe_memory_remove_free_hook(jaxe_memory_free_hook hook, void* user_data);

/* A handle of the memory from `pointer` to the end of its allocation or block. It turns stale when
 * that is freed or donated, or this process ends. While it is mapped, the memory is neither reused
 * nor donated. */
int jaxe_memory_export(const void* pointer, jaxe_memory_handle* handle);
/* Maps it on `device`, or with -1 on the device that it is on. Mappings are counted and cached. */
int jaxe_memory_map(const jaxe_memory_handle* handle, int device, void** pointer, size_t* size);
int jaxe_memory_unmap(void* pointer);

#ifdef __cplusplus
}
#endif

#endif /* JAXE_MEMORY_H_ */
