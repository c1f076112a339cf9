"""Run slow work in child processes, at least once, whatever dies. The only importer of DBOS.

Our own tables are the truth about a job. DBOS only delivers its id to a worker.
"""
