#include <gmock/gmock.h>

/// Exits with 77, which CTest and scripts/check-gpu show as skipped, when every case was skipped.
int main(int argc, char** argv) {
  testing::InitGoogleMock(&argc, argv);
  const int status = RUN_ALL_TESTS();
  const testing::UnitTest& cases = *testing::UnitTest::GetInstance();
  const bool all_skipped = cases.skipped_test_count() > 0 && cases.successful_test_count() == 0;
  return status == 0 && all_skipped ? 77 : status;
}
