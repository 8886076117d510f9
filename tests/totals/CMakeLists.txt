dowse_fixture(totals-work work.c)
