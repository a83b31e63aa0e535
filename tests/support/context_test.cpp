#include "gradine/context.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <thread>

#include "gradine/error.h"
#include "support/environment.h"
#include "support/scoped.h"

namespace gradine::internal {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(Context, NestsAndRestores) {
  const Context outer({{"DEV", "INTERP"}, {"DEBUG", 2}, {"TRAINING", 0}});
  {
    const Context training("TRAINING", true);
    const Context inner({{"DEV", "CPU:LLVM:avx2"}, {"SUM_DTYPE", "half"}});
    EXPECT_TRUE(settings().training);
    EXPECT_EQ(settings().device, "CPU:LLVM:avx2");
    EXPECT_EQ(settings().sum_dtype, DType::kFloat16);
    EXPECT_EQ(settings().debug, 2);
  }
  EXPECT_FALSE(settings().training);
  EXPECT_EQ(settings().device, "INTERP");
}

TEST(Context, ReadsByNameWhatItCanWriteBack) {
  const Context context({{"DEFAULT_FLOAT", DType::kBFloat16}, {"JIT", "2"}, {"SUM_DTYPE", ""}});
  EXPECT_EQ(setting("DEFAULT_FLOAT"), SettingValue(DType::kBFloat16));
  EXPECT_EQ(setting("JIT"), SettingValue(1));
  EXPECT_EQ(setting("SUM_DTYPE"), SettingValue(""));
  for (const std::string_view name : internal::setting_names()) {
    const SettingValue before = setting(name);
    const Context same(name, before);
    EXPECT_EQ(setting(name), before) << name;
  }
}

TEST(Context, LeavesOtherThreadsAlone) {
  const int initial = settings().debug;
  const Context context("DEBUG", initial + 1);
  std::thread([&] { EXPECT_EQ(settings().debug, initial); }).join();
}

TEST(Context, ABadChangeIsNamedAndChangesNothing) {
  const Context outer("DEBUG", 0);
  const auto unknown = [] { const Context context({{"DEBUG", 3}, {"DEBGU", 1}}); };
  EXPECT_THAT(unknown, ThrowsMessage<ValueError>(HasSubstr("no setting 'DEBGU'; the settings are DEV, DEBUG")));
  const auto unfit = [] { const Context context({{"DEBUG", 3}, {"DEFAULT_FLOAT", "int32"}}); };
  EXPECT_THAT(unfit, ThrowsMessage<ValueError>(HasSubstr("DEFAULT_FLOAT must be a float dtype, not 'int32'")));
  EXPECT_THROW((void)Context("THREADS", -1), ValueError);
  EXPECT_EQ(settings().debug, 0);
}

TEST(Environment, ThePrefixedNameWins) {
  const ScopedVariable bare("DEBUG", "1");
  const ScopedVariable unset("GRADINE_DEBUG", "");
  EXPECT_EQ(settings_from_environment().debug, 1);
  const ScopedVariable prefixed("GRADINE_DEBUG", "4");
  EXPECT_EQ(settings_from_environment().debug, 4);
}

TEST(Environment, AnotherToolsValueIsIgnored) {
  const ScopedVariable unset[] = {{"GRADINE_DEBUG", ""}, {"GRADINE_DEV", ""}, {"GRADINE_THREADS", ""}};
  const ScopedVariable threads("THREADS", "7");
  EXPECT_EQ(settings_from_environment().threads, 0);
  for (const char* value : {"*", "true", "False", "1x", "-1", "/dev/sda", "99999999999999999999"}) {
    const ScopedVariable variables[] = {{"DEBUG", value}, {"DEV", value}};
    EXPECT_EQ(settings_from_environment().debug, 0) << value;
    EXPECT_EQ(settings_from_environment().device, "") << value;
  }
  const ScopedVariable device("DEV", "mock+cpu:llvm:x86-64");
  EXPECT_EQ(settings_from_environment().device, "mock+cpu:llvm:x86-64");
}

TEST(Environment, ABadPrefixedValueIsAnError) {
  const ScopedVariable debug("GRADINE_DEBUG", "*");
  EXPECT_THAT(settings_from_environment, ThrowsMessage<ValueError>(HasSubstr("GRADINE_DEBUG must be")));
}

}  // namespace
}  // namespace gradine::internal
