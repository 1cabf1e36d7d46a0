-- A CTE that is read once is inlined, so that a filter reaches its table.
WITH c AS (SELECT * FROM people) SELECT namelast FROM c WHERE playerid = 'ruthba01';
--> Index Scan people

WITH c AS MATERIALIZED (SELECT * FROM people) SELECT namelast FROM c WHERE playerid = 'ruthba01';
--> CTE Scan
-->   InitPlan Seq Scan people

WITH c AS (SELECT w FROM teams) SELECT w FROM c UNION ALL SELECT w FROM c;
--> Append
-->   CTE Scan
-->   CTE Scan
-->   InitPlan Seq Scan teams

WITH c AS NOT MATERIALIZED (SELECT w FROM teams) SELECT w FROM c UNION ALL SELECT w FROM c;
--> Append
-->   Seq Scan teams
-->   Seq Scan teams
