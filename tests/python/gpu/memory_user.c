/* The life cycle of jaxe/memory.h, from C. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "jaxe/memory.h"

static void expect(int condition, int line) {
  if (condition) return;
  printf("line %d fails; the last error was: %s\n", line, jaxe_memory_last_error());
  exit(EXIT_FAILURE);
}

#define EXPECT(condition) expect(condition, __LINE__)
#define OK(call) EXPECT((call) == JAXE_MEMORY_OK)

static void add_size(void* base, size_t size, void* total) { *(size_t*)total += base ? size : 0; }

int main(void) {
  int count = 0;
  EXPECT(jaxe_memory_device_count(&count) == JAXE_MEMORY_NOT_READY);
  OK(jaxe_memory_init());
  OK(jaxe_memory_init());
  OK(jaxe_memory_finalize());
  OK(jaxe_memory_device_count(&count));
  EXPECT(count == 1 && jaxe_memory_device_count(NULL) == JAXE_MEMORY_INVALID);

  size_t freed = 0, size = 0;
  void *owned = NULL, *mapped = NULL;
  char text[6];
  jaxe_memory_handle handle;
  OK(jaxe_memory_add_free_hook(add_size, &freed));
  OK(jaxe_memory_allocate(JAXE_MEMORY_DEVICE, 0, 100, &owned));
  OK(jaxe_memory_copy(owned, "hello", 6));
  OK(jaxe_memory_export((char*)owned + 1, &handle));
  OK(jaxe_memory_map(&handle, -1, &mapped, &size));
  OK(jaxe_memory_free(owned));
  OK(jaxe_memory_copy(text, mapped, 5));
  EXPECT(strcmp(text, "ello") == 0 && size == 99 && freed == 0);
  OK(jaxe_memory_unmap(mapped));
  EXPECT(freed == 100 && jaxe_memory_unmap(mapped) == JAXE_MEMORY_INVALID);
  EXPECT(jaxe_memory_map(&handle, -1, &mapped, &size) == JAXE_MEMORY_NOT_FOUND);

  OK(jaxe_memory_allocate(JAXE_MEMORY_SHARED, 0, 11, &owned));
  OK(jaxe_memory_finalize());
  EXPECT(freed == 111 && jaxe_memory_finalize() == JAXE_MEMORY_NOT_READY);
  return EXIT_SUCCESS;
}
