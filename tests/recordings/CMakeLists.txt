dowse_fixture(recordings-subject subject.c FLAGS -Wl,--build-id)
