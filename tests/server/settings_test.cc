#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "server/system/access.h"
#include "server/system/address.h"
#include "server/system/machine.h"
#include "tests/support/status.h"

namespace steelyard::server {
namespace {

using testing::ExpectBadInput;
using testing::Must;

TEST(AddressTest, KnowsWhatOtherMachinesCanReach) {
  for (const char* text : {"7411", ":1", "localhost:1", "127.9.9.9:1", "[::1]:1", "unix:s"}) {
    EXPECT_TRUE(Must(Address::Parse(text)).is_local()) << text;
  }
  for (const char* text : {"0.0.0.0:1", "[::]:1", "128.0.0.1:1", "127.0.0.1.lab.test:1"}) {
    EXPECT_FALSE(Must(Address::Parse(text)).is_local()) << text;
  }
}

TEST(AddressTest, HasOneSpelling) {
  EXPECT_EQ(Must(Address::Parse("localhost:5")).Text(), "127.0.0.1:5");
  EXPECT_EQ(Must(Address::Parse("[::1]:5")).Text(), "[::1]:5");
  EXPECT_EQ(Must(Address::Parse("unix:///run/s")).Text(), "unix:/run/s");
  for (const char* text : {"", "host", "host:65536", "host:-1"}) {
    ExpectBadInput(Address::Parse(text), "HOST:PORT");
  }
  ExpectBadInput(Address::Parse("unix:" + std::string(200, 'a')), "107 bytes");
}

TEST(AccessTest, AFaultyFileIsRefusedWithoutBeingRepeated) {
  for (const auto& [text, message] : std::initializer_list<std::pair<const char*, const char*>>{
           {"# nobody\n", "no tokens"},
           {"\nada hush", "line 2: a token needs"},
           {"hush-hush-hush-hush", "line 1: expected"},
           {"ada hush-hush-hush-hush root", "line 1: expected"},
           {"ada hush-hush-hush-hush\nbo hush-hush-hush-hush", "line 2: an earlier line"}}) {
    const absl::StatusOr<Access> access = Access::Parse(text);
    ExpectBadInput(access, message);
    EXPECT_THAT(std::string(access.status().message()), Not(::testing::HasSubstr("hush")));
  }
}

class CgroupTest : public ::testing::Test {
 protected:
  ~CgroupTest() override { std::filesystem::remove_all(root); }

  void Write(const std::string& name, const std::string& text) const {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
  }
  CgroupLimits Read() const { return ReadCgroupLimits(root / "membership", root); }

  const std::filesystem::path root = ::testing::TempDir() + Cat("cgroup-", getpid());
};

TEST_F(CgroupTest, TakesTheTightestLimitsOfAnyAncestor) {
  Write("membership", "0::/slurm/job/step\n");
  Write("slurm/cpu.max", "800000 100000\n");
  Write("slurm/job/cpu.max", "150000 100000\n");
  Write("slurm/job/memory.max", "2147483648\n");
  Write("slurm/job/step/cpu.max", "max 100000\n");
  Write("slurm/job/step/memory.max", "max\n");
  EXPECT_EQ(Read().cores, 1.5);
  EXPECT_EQ(Read().bytes, 2147483648.0);
}

TEST_F(CgroupTest, ReadsVersionOne) {
  Write("membership", "4:memory:/job\n3:cpu,cpuacct:/job\n");
  Write("cpu,cpuacct/job/cpu.cfs_quota_us", "-1\n");
  Write("cpu,cpuacct/job/cpu.cfs_period_us", "100000\n");
  Write("memory/job/memory.limit_in_bytes", "1000000\n");
  EXPECT_EQ(Read().cores, std::nullopt);
  EXPECT_EQ(Read().bytes, 1e6);
  Write("cpu,cpuacct/job/cpu.cfs_quota_us", "300000\n");
  EXPECT_EQ(Read().cores, 3);
}

}  // namespace
}  // namespace steelyard::server
