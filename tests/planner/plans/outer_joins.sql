SELECT m.w FROM managers m LEFT JOIN halloffame h ON h.playerid = m.playerid AND h.votes > 300;
--> Hash Join Right
-->   Seq Scan halloffame
-->   Hash
-->     Seq Scan managers

-- A filter that rejects nulls makes the join an inner one.
SELECT m.w FROM managers m LEFT JOIN halloffame h ON h.playerid = m.playerid WHERE h.votes > 300;
--> Hash Join Inner
-->   Seq Scan halloffame
-->   Hash
-->     Seq Scan managers

SELECT h.votes FROM managers m FULL JOIN halloffame h ON h.playerid = m.playerid WHERE m.w > 100;
--> Hash Join Left
-->   Seq Scan managers
-->   Hash
-->     Seq Scan halloffame

-- These do not reject nulls.
SELECT m.w FROM managers m LEFT JOIN people p ON p.playerid = m.playerid WHERE greatest(p.weight, 1) > 0;
--> Hash Join Left
-->   Seq Scan managers
-->   Hash
-->     Seq Scan people

SELECT m.w FROM managers m LEFT JOIN people p ON p.playerid = m.playerid WHERE concat(p.namelast, 'x') <> '';
--> Hash Join Left
-->   Seq Scan managers
-->   Hash
-->     Seq Scan people

SELECT m.w FROM managers m LEFT JOIN people p ON p.playerid = m.playerid WHERE num_nulls(p.weight) = 1;
--> Hash Join Left
-->   Seq Scan managers
-->   Hash
-->     Seq Scan people

-- A left join to a key, of which nothing is read, is removed.
SELECT m.w FROM managers m LEFT JOIN people p ON p.playerid = m.playerid;
--> Seq Scan managers

-- An OR rejects nulls if each of its arms does, and so does NOT ... IS NULL.
SELECT m.w FROM managers m LEFT JOIN people p ON p.playerid = m.playerid WHERE p.weight > 170 OR p.height > 70;
--> Nested Loop Inner
-->   Seq Scan managers
-->   Memoize
-->     Index Scan people

SELECT m.w FROM managers m LEFT JOIN people p ON p.playerid = m.playerid WHERE NOT p.weight IS NULL;
--> Nested Loop Inner
-->   Seq Scan managers
-->   Memoize
-->     Index Scan people

SELECT m.w FROM managers m LEFT JOIN people p ON p.playerid = m.playerid WHERE num_nulls(p.weight) = 1;
--> Hash Join Left
-->   Seq Scan managers
-->   Hash
-->     Seq Scan people
