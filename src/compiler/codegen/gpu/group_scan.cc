#include "compiler/codegen/gpu/group_scan.h"

#include "compiler/kernel/index_values.h"

namespace jaxe::codegen::gpu {

GroupScan scan_work_items(kernel::Numbers own, int64_t size, const tile::Combiner& extend) {
  kernel::Builder& builder = own[0].value.builder();
  const kernel::Index item = builder.work_item();
  const kernel::Index member = item % size;
  const std::vector<kernel::Array> shared =
      local_arrays(builder, own, builder.function().attributes.group_size);
  for (int64_t distance = 1;; distance *= 2) {
    store_all(shared, item, own);
    builder.barrier();
    if (distance == size) break;
    const kernel::Numbers before = load_all(builder, shared, item - distance);
    builder.barrier();
    own = select(within(builder, member, {distance, size}).holds, extend(before, own), own);
  }
  GroupScan scan{load_all(builder, shared, item - 1),
                 load_all(builder, shared, item - member + (size - 1))};
  builder.barrier();
  return scan;
}

}  // namespace jaxe::codegen::gpu
