dowse_fixture(recordings-subject subject.c)
