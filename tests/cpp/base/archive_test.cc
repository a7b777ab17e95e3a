#include "base/archive.h"

#include <gtest/gtest.h>

namespace jaxe::archive {
namespace {

enum class Colour : uint8_t { kRed, kBlue };

struct Tree {
  Colour colour = Colour::kRed;
  std::optional<int64_t> weight;
  std::variant<bool, std::string, std::vector<Tree>> contents;

  bool operator==(const Tree&) const = default;
};

std::string sealed_tree(const Tree& tree) {
  Writer write;
  write(tree, 2.5);
  return write.seal();
}

const Tree kTree{Colour::kBlue, -7,
                 std::vector<Tree>{{Colour::kRed, {}, std::string("a\0b", 3)}, {{}, 0, true}}};

TEST(Archive, ReadsWhatWasWritten) {
  const std::string bytes = sealed_tree(kTree);
  Tree tree;
  double number = 0;
  Reader(bytes, "the tree")(tree, number);
  EXPECT_EQ(tree, kTree);
  EXPECT_EQ(number, 2.5);
}

TEST(Archive, RefusesEveryFlippedByteAndEveryPrefix) {
  const std::string bytes = sealed_tree(kTree);
  for (size_t at = 0; at < bytes.size(); ++at) {
    std::string flipped = bytes;
    flipped[at] ^= 4;
    EXPECT_THROW(Reader(flipped, "the tree"), Error) << at;
    EXPECT_THROW(Reader(std::string_view(bytes).substr(0, at), "the tree"), Error) << at;
  }
}

TEST(Archive, RefusesToReadMoreThanThereIs) {
  Writer write;
  write(int64_t{1} << 60);
  const std::string bytes = write.seal();
  std::vector<std::string> texts;
  EXPECT_THROW(Reader(bytes, "the list")(texts), Error);
}

}  // namespace
}  // namespace jaxe::archive
