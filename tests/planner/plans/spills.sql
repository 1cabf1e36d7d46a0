-- Past work_mem, a sort, a hash table and a Materialize each pay for the disk.
SET work_mem = 64;
SET max_parallel_workers_per_gather = 0;
SELECT * FROM salaries ORDER BY salary;
--> Sort
-->   Seq Scan salaries

SET work_mem = 64;
SET max_parallel_workers_per_gather = 0;
SELECT a.*, b.* FROM salaries a JOIN salaries b ON a.salary = b.salary;
--> Merge Join Inner
-->   Sort
-->     Seq Scan salaries
-->   Materialize
-->     Sort
-->       Seq Scan salaries

SET work_mem = 64;
SET max_parallel_workers_per_gather = 0;
SELECT namelast, count(*) FROM people GROUP BY namelast;
--> Aggregate Sorted
-->   Sort
-->     Seq Scan people

SET work_mem = 64;
SET max_parallel_workers_per_gather = 0;
SELECT p.namelast, s.salary FROM people p JOIN salaries s ON s.lgid = p.namelast;
--> Merge Join Inner
-->   Sort
-->     Seq Scan salaries
-->   Materialize
-->     Sort
-->       Seq Scan people

SET work_mem = 64;
SET max_parallel_workers_per_gather = 0;
SELECT a.w, b.w FROM teams a, managers b WHERE a.w < b.w;
--> Nested Loop Inner
-->   Seq Scan teams
-->   Materialize
-->     Seq Scan managers

SET work_mem = 64;
SET max_parallel_workers_per_gather = 0;
SELECT a.w, b.playerid FROM teams a LEFT JOIN salaries b ON a.w > b.salary;
--> Nested Loop Left
-->   Seq Scan teams
-->   Materialize
-->     Seq Scan salaries

SET work_mem = 64;
SET max_parallel_workers_per_gather = 0;
SET enable_mergejoin = off;
SET enable_nestloop = off;
SELECT * FROM people p JOIN salaries s ON s.playerid = p.playerid;
--> Hash Join Inner
-->   Seq Scan salaries
-->   Hash
-->     Seq Scan people
