#include <dyseg/framework/support/files.h>

#include "tools/program.h"

namespace dyseg::test {
namespace {

class Plugin : public ProgramTest {
 protected:
  Plugin() {
    dir.write("jobs/libown.so", library);
    dir.write("jobs/own.yml", R"(
_base_: ../job.yml
plugins: libown.so
model: {_inherited_: false, type: SquareplusNet, backbone: {type: ResNet18_vd, base_channels: 4}}
loss: {types: [{type: CharbonnierLoss}], coef: [1]}
)");
  }

  std::string library = read_file(DYSEG_PLUGIN);
};

TEST_F(Plugin, ComesFromTheConfigOrTheFlagButNeverFromTheModelFile) {
  succeed("train --config jobs/own.yml --do_eval");
  EXPECT_THAT(read_file(dir / "output/best_model/model.safetensors"), testing::Not(HasSubstr("libown")));
  EXPECT_THAT(expect_exit(2, "infer scenes/images/val_000.png"),
              AllOf(HasSubstr("no model 'SquareplusNet'"), HasSubstr("--plugin")));
  succeed("infer --plugin jobs/libown.so scenes/images/val_000.png");
  succeed("eval --config jobs/own.yml --plugin jobs/libown.so");
  EXPECT_THAT(succeed("list loss --plugin jobs/libown.so"), HasSubstr("CharbonnierLoss"));
}

TEST_F(Plugin, FaultsAreNamed) {
  EXPECT_THAT(expect_exit(2, "train --config jobs/own.yml --opts plugins=absent.so"), HasSubstr("absent.so"));
  EXPECT_THAT(expect_exit(2, "list --plugin job.yml"), HasSubstr("job.yml is not a dyseg plugin"));

  dir.write("copy.so", library);
  EXPECT_THAT(expect_exit(2, "list --plugin jobs/libown.so --plugin copy.so"), HasSubstr("is registered twice"));

  constexpr std::string_view kMarker = "a plugin for dyseg=";
  dir.write("cut.so", library.substr(0, library.find(kMarker) + 100));
  EXPECT_THAT(expect_exit(2, "list --plugin cut.so"), HasSubstr("cut.so is cut short"));
  dir.write("jobs/libown.so", library.replace(library.find(kMarker) + kMarker.size(), 5, "9.8.7"));
  EXPECT_THAT(expect_exit(2, "train --config jobs/own.yml"),
              AllOf(HasSubstr("own.yml:3"), HasSubstr("built for dyseg 9.8.7")));
}

}  // namespace
}  // namespace dyseg::test
