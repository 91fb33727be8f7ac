pytest_suites += {'checks': {'env': {'KJT_CC': ' '.join(cc.cmd_array())}}}
