// The layouts extension.

#include <algorithm>

#include "plugin/pjrt/api.h"
#include "plugin/pjrt/executable.h"

namespace jaxe::pjrt {
namespace {

struct DefaultLayoutArgs {
  Header header;
  void* client_or_topology;
  ElementType type;
  List<int64_t> dims;
  Layout* layout;
};

using LayoutsQuery = Query<Executable, CountedList<const Layout*>>;

// As in HLO text.
std::string text_of(const Layout& layout) {
  Dims row_major = iota_dims(layout.rank);
  std::reverse(row_major.begin(), row_major.end());
  return concat("{", join(layout.minor_to_major.empty() ? row_major : layout.minor_to_major, ","),
                "}");
}

}  // namespace

void define_layout_entries(Api& api) {
  const Entry default_layout = entry(
      [](DefaultLayoutArgs& args) { args.layout = new Layout{std::ssize(args.dims.view())}; });
  static ExtensionTable<7> table(
      ExtensionType::kLayouts,
      {entry([](Action<Layout>& args) { delete args.self; }),
       entry([](Query<Layout, OwnedText>& args) { args.answer = OwnedText(text_of(*args.self)); }),
       default_layout, entry([](Query<Buffer, Layout*>& args) {
         args.answer = new Layout{args.self->shape().rank(), args.self->shape().minor_to_major};
       }),
       default_layout, entry([](LayoutsQuery& args) { args.answer = args.self->results.layouts; }),
       entry([](LayoutsQuery& args) { args.answer = args.self->parameters.layouts; })});
  api.add(table.header);
}

}  // namespace jaxe::pjrt
