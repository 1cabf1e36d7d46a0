-- EXISTS is a semi join, and NOT EXISTS an anti join.
SELECT p.playerid FROM people p WHERE EXISTS (SELECT FROM batting b WHERE b.playerid = p.playerid AND b.hr > p.height);
--> Hash Join Semi
-->   Seq Scan people
-->   Hash
-->     Seq Scan batting

SELECT p.namelast FROM people p WHERE NOT EXISTS (SELECT FROM managers m WHERE m.playerid = p.playerid AND m.w > p.height);
--> Hash Join Anti
-->   Seq Scan people
-->   Hash
-->     Seq Scan managers

SELECT h.votes FROM halloffame h WHERE h.votes > 550 AND NOT EXISTS (SELECT FROM batting b WHERE b.playerid = h.playerid);
--> Nested Loop Anti
-->   Seq Scan halloffame
-->   Index Only Scan batting

-- NOT IN is no join, because of nulls.
SELECT namelast FROM people WHERE playerid NOT IN (SELECT playerid FROM managers WHERE w > 100);
--> Seq Scan people
-->   SubPlan Seq Scan managers

-- A whole row, and an expression, need columns that the index lacks.
SELECT row_to_json(t) FROM (SELECT * FROM people WHERE playerid = 'ruthba01') t;
--> Index Scan people

SELECT t.name FROM (SELECT playerid || namelast AS name FROM people WHERE playerid = 'ruthba01') t;
--> Index Scan people

-- An OR moves into a grouped subquery.
SELECT * FROM (SELECT playerid, count(*) FROM batting GROUP BY 1) b WHERE playerid = 'ruthba01' OR playerid = 'aaronha01';
--> Aggregate Sorted
-->   Sort
-->     Bitmap Heap Scan batting
-->       BitmapOr
-->         Bitmap Index Scan
-->         Bitmap Index Scan

-- So does the ON of an outer join, on its nullable side.
SELECT * FROM parks k LEFT JOIN (SELECT playerid, count(*) FROM batting GROUP BY 1) b ON b.playerid = 'ruthba01';
--> Nested Loop Left
-->   Seq Scan parks
-->   Materialize
-->     Aggregate Sorted
-->       Index Only Scan batting

-- A column that a pushed filter fixes needs no sort.
SELECT * FROM (SELECT DISTINCT lgid, teamid FROM salaries) s WHERE lgid = 'NL' ORDER BY lgid;
--> Aggregate Hashed
-->   Seq Scan salaries
