-- What a web application and its dashboards might ask of the Lahman database.

-- Players with their numbers of seasons, positions and salaries, as an ORM annotates them.
SELECT p.playerid, p.namelast, count(DISTINCT b.yearid) AS seasons,
    count(DISTINCT f.pos) AS positions, count(DISTINCT s.salary) AS salaries
FROM people p
LEFT JOIN batting b ON b.playerid = p.playerid
LEFT JOIN fielding f ON f.playerid = p.playerid
LEFT JOIN salaries s ON s.playerid = p.playerid
WHERE p.birthyear = 1975
GROUP BY p.playerid, p.namelast
ORDER BY p.playerid;

-- Those who were paid more than five times their year's average.
SELECT s.playerid, s.yearid, s.salary
FROM salaries s
WHERE s.teamid = 'NYA' AND s.yearid >= 2010
    AND s.salary > 5 * (SELECT avg(o.salary) FROM salaries o WHERE o.yearid = s.yearid);

-- A page of players with a count from a grouped subquery.
SELECT p.playerid, p.namelast, coalesce(f.games, 0) AS games
FROM people p
LEFT JOIN (SELECT playerid, sum(g) AS games FROM fielding GROUP BY playerid) f
    ON f.playerid = p.playerid
WHERE p.playerid IN ('aaronha01', 'mayswi01', 'ruthba01', 'suzukic01')
ORDER BY p.playerid;

-- The last season of each player from one country.
SELECT p.namelast, last.yearid, last.teamid
FROM people p
JOIN (
    SELECT playerid, yearid, teamid,
        row_number() OVER (PARTITION BY playerid ORDER BY yearid DESC, stint DESC) AS place
    FROM batting
) last ON last.playerid = p.playerid AND last.place = 1
WHERE p.birthcountry = 'Australia';

-- A search over two tables, as `Q(...) | Q(...)` spells it.
SELECT DISTINCT p.playerid, p.namelast
FROM people p
LEFT JOIN fielding f ON f.playerid = p.playerid
WHERE p.playerid = 'ruthba01' OR (f.teamid = 'SEA' AND f.yearid = 2001)
ORDER BY p.playerid;

-- DISTINCT over joins that fan out.
SELECT DISTINCT p.playerid, p.namefirst, p.namelast
FROM people p
JOIN batting b ON b.playerid = p.playerid
JOIN fielding f ON f.playerid = p.playerid
WHERE b.hr > 10 AND f.g > 20;

-- A deep page of a list with its related rows.
SELECT b.playerid, b.yearid, b.stint, b.hr, p.namefirst, p.namelast, t.name
FROM batting b
LEFT JOIN people p ON p.playerid = b.playerid
LEFT JOIN teams t ON t.teamid = b.teamid AND t.yearid = b.yearid
ORDER BY b.playerid, b.yearid, b.stint
LIMIT 25 OFFSET 80000;

-- The next page by a cursor, spelled with OR.
SELECT playerid, yearid, stint, pos, g
FROM fielding
WHERE playerid > 'willite01' OR (playerid = 'willite01' AND yearid > 1950)
ORDER BY playerid, yearid, stint, pos
LIMIT 25;

-- A count that only asks whether there are any.
SELECT t.teamid, t.yearid, t.name
FROM teams t
WHERE t.yearid = 2015 AND (SELECT count(*) FROM fielding f WHERE f.lgid = t.lgid AND f.g > t.rank) > 0;

-- A CTE that is used twice, and so is computed for every player.
WITH seasons AS (SELECT playerid, yearid, hr, ab FROM batting)
SELECT (SELECT sum(hr) FROM seasons WHERE playerid = 'aaronha01') AS home_runs,
    (SELECT max(yearid) FROM seasons WHERE playerid = 'aaronha01' AND ab > 0) AS last_year;

-- One team, without its regular batters, by NOT IN.
SELECT a.playerid, a.yearid
FROM appearances a
WHERE a.teamid = 'BOS' AND a.yearid = 2004
    AND a.playerid NOT IN (SELECT b.playerid FROM batting b WHERE b.yearid = a.yearid AND b.ab > 100);

-- A dashboard's count over joins that fan out.
SELECT p.birthcountry, count(*) AS pairs
FROM people p
JOIN batting b ON b.playerid = p.playerid
JOIN fielding f ON f.playerid = p.playerid
GROUP BY p.birthcountry
ORDER BY p.birthcountry;
