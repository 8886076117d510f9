dowse_fixture(session-workload workload.c)
dowse_fixture(session-variables variables.c)
