SELECT w FROM teams UNION ALL SELECT w FROM managers;
--> Append
-->   Seq Scan teams
-->   Seq Scan managers

-- Hashing is cheaper than sorting.
SELECT w FROM teams WHERE hr > 200 UNION SELECT w FROM managers WHERE l > 100;
--> Aggregate Hashed
-->   Append
-->     Seq Scan teams
-->     Seq Scan managers

SELECT w FROM teams INTERSECT SELECT w FROM managers;
--> SetOp Hashed
-->   Append
-->     Subquery Scan
-->       Seq Scan teams
-->     Subquery Scan
-->       Seq Scan managers

SELECT w FROM teams EXCEPT SELECT w FROM managers;
--> SetOp Hashed
-->   Append
-->     Subquery Scan
-->       Seq Scan teams
-->     Subquery Scan
-->       Seq Scan managers
