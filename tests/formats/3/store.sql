PRAGMA application_id = 1718051189;
PRAGMA user_version = 3;
BEGIN TRANSACTION;
CREATE TABLE alert_log (
    id INTEGER PRIMARY KEY,
    alert INTEGER NOT NULL,
    at REAL NOT NULL,
    event TEXT NOT NULL,
    author TEXT,
    text TEXT NOT NULL,
    finding TEXT
);
INSERT INTO "alert_log" VALUES(1,4,1772440260.0,'firing',NULL,'The F group (sex) was selected at 0.47 times the rate of the M group in the last 7 days (7 of 26 against 15 of 26); policy fairness 1 requires 0.80.','{"version":"1","summary":"The F group (sex) was selected at 0.47 times the rate of the M group in the last 7 days (7 of 26 against 15 of 26); policy fairness 1 requires 0.80.","value":"0.4667","limit":"0.80","verdicts":[{"policy":"fairness","version":"1","rule":"four-fifths","model":"hiring","segment":{},"by":["sex"],"group":{"sex":"F"},"metric":"favourable_rate","status":"breach","reason":null,"summary":"The F group (sex) was selected at 0.47 times the rate of the M group in the last 7 days (7 of 26 against 15 of 26); policy fairness 1 requires 0.80.","value":0.2692307692307692,"count":7,"size":26,"reference":{"sex":"M"},"reference_value":0.5769230769230769,"reference_count":15,"reference_size":26,"ratio":0.4666666666666667,"difference":-0.3076923076923077,"from":"2026-02-23T09:00:00Z","to":"2026-03-02T09:00:00Z","counts":{"size":26,"selected":7,"labelled":1,"tp":1,"fp":0,"tn":0,"fn":0},"change":null,"baseline":null,"compared":"ratio","allowed":[0.8,1.25],"interval":[0.22814665804077544,0.9116654169092108],"limits":{"min_ratio":0.8},"evidence":"observed","z":null,"critical_z":null,"window":"7d","span":"7d","worse_off":{"group":{"sex":"F"},"than":{"sex":"M"},"ratio":0.4666666666666667,"size":26,"people":8}}]}');
INSERT INTO "alert_log" VALUES(2,5,1772440260.0,'firing',NULL,'The mean apr of the M group (sex) was 1.01 lower than that of the F group in the last 7 days (6.14 against 7.15, from 15 and 15 values); policy fairness 1 allows a gap of 0.50.','{"version":"1","summary":"The mean apr of the M group (sex) was 1.01 lower than that of the F group in the last 7 days (6.14 against 7.15, from 15 and 15 values); policy fairness 1 allows a gap of 0.50.","value":"-1.0100","limit":"0.50","verdicts":[{"policy":"fairness","version":"1","rule":"price","model":"pricing","segment":{},"by":["sex"],"group":{"sex":"M"},"metric":"mean","status":"breach","reason":null,"summary":"The mean apr of the M group (sex) was 1.01 lower than that of the F group in the last 7 days (6.14 against 7.15, from 15 and 15 values); policy fairness 1 allows a gap of 0.50.","value":6.14,"count":null,"size":15,"reference":{"sex":"F"},"reference_value":7.15,"reference_count":null,"reference_size":15,"ratio":0.8587412587412587,"difference":-1.01,"from":"2026-02-23T09:00:00Z","to":"2026-03-02T09:00:00Z","counts":{"size":15,"selected":0,"labelled":0,"tp":0,"fp":0,"tn":0,"fn":0},"change":null,"baseline":null,"compared":"difference","allowed":[-0.5,0.5],"interval":[-1.382938180746717,-0.6370618192532844],"limits":{"max_difference":0.5},"evidence":"observed","z":null,"critical_z":null,"window":"7d","span":"7d","worse_off":{"group":{"sex":"M"},"than":{"sex":"F"},"ratio":0.8587412587412587,"size":15,"people":null},"of":"apr","standardized_difference":-1.938215155698017}]}');
INSERT INTO "alert_log" VALUES(3,3,1772440260.0,'firing',NULL,'Rule counted of policy fairness 1 has been unable to judge model warehouse for 1 hour: no decisions in the window.','{"version":"1","summary":"Rule counted of policy fairness 1 has been unable to judge model warehouse for 1 hour: no decisions in the window.","value":"","limit":"","verdicts":[{"policy":"fairness","version":"1","rule":"counted","model":"warehouse","segment":{},"by":["sex"],"group":{},"metric":"favourable_rate","status":"unknown","reason":"no decisions in the window","summary":"The favourable rate of model warehouse cannot be judged: no decisions in the window.","value":null,"count":0,"size":0,"reference":null,"reference_value":null,"reference_count":null,"reference_size":null,"ratio":null,"difference":null,"from":"2026-02-23T09:00:00Z","to":"2026-03-02T09:00:00Z","counts":{"size":0,"selected":0,"labelled":0,"tp":0,"fp":0,"tn":0,"fn":0},"change":null,"baseline":null,"compared":"ratio","allowed":[0.8,1.25],"interval":null,"limits":{"min_ratio":0.8},"evidence":"observed","z":null,"critical_z":null,"window":"7d","span":"7d","worse_off":null}]}');
INSERT INTO "alert_log" VALUES(4,5,1772443840.0,'resolved',NULL,'The decisions behind it were corrected. At 2026-03-02 08:31 UTC, 15 decisions of model pricing, made from 2026-03-02 08:00 UTC to 2026-03-02 09:00 UTC, were replaced or added from prices.csv, by operations. Reason: wrong prices','{"version":"1","summary":"The decisions behind it were corrected. At 2026-03-02 08:31 UTC, 15 decisions of model pricing, made from 2026-03-02 08:00 UTC to 2026-03-02 09:00 UTC, were replaced or added from prices.csv, by operations. Reason: wrong prices","value":"","limit":"","verdicts":[]}');
CREATE TABLE alerts (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    fingerprint TEXT NOT NULL,
    listed INTEGER NOT NULL,
    state TEXT NOT NULL,
    started_at REAL NOT NULL,
    resolved_at REAL,
    body TEXT NOT NULL
);
INSERT INTO "alerts" VALUES(3,'b9ffd9491e167fe3',1,'firing',1772019000.0,NULL,'{"key":["fairness","counted","warehouse","unknown",[],[]],"started_at":1772019000.0,"finding":{"version":"1","summary":"Rule counted of policy fairness 1 has been unable to judge model warehouse for 1 hour: no decisions in the window.","value":"","limit":"","verdicts":[{"policy":"fairness","version":"1","rule":"counted","model":"warehouse","segment":{},"by":["sex"],"group":{},"metric":"favourable_rate","status":"unknown","reason":"no decisions in the window","summary":"The favourable rate of model warehouse cannot be judged: no decisions in the window.","value":null,"count":0,"size":0,"reference":null,"reference_value":null,"reference_count":null,"reference_size":null,"ratio":null,"difference":null,"from":"2026-02-23T09:00:00Z","to":"2026-03-02T09:00:00Z","counts":{"size":0,"selected":0,"labelled":0,"tp":0,"fp":0,"tn":0,"fn":0},"change":null,"baseline":null,"compared":"ratio","allowed":[0.8,1.25],"interval":null,"limits":{"min_ratio":0.8},"evidence":"observed","z":null,"critical_z":null,"window":"7d","span":"7d","worse_off":null}]},"labels":{"alertname":"counted","policy":"fairness","model":"warehouse","by":"","group":"","kind":"unknown","severity":"warning"},"fired_at":1772440260.0,"resolved_at":null,"resolution":null,"outcome":null,"exception":null,"told":[],"id":3,"began":null,"cause":null,"acknowledged_by":null,"assigned_to":null,"silence":null}');
INSERT INTO "alerts" VALUES(4,'223c151df94a1887',1,'firing',1772440260.0,NULL,'{"key":["fairness","four-fifths","hiring","breach",[],[["sex","F"]]],"started_at":1772440260.0,"finding":{"version":"1","summary":"The F group (sex) was selected at 0.47 times the rate of the M group in the last 7 days (7 of 26 against 15 of 26); policy fairness 1 requires 0.80.","value":"0.4667","limit":"0.80","verdicts":[{"policy":"fairness","version":"1","rule":"four-fifths","model":"hiring","segment":{},"by":["sex"],"group":{"sex":"F"},"metric":"favourable_rate","status":"breach","reason":null,"summary":"The F group (sex) was selected at 0.47 times the rate of the M group in the last 7 days (7 of 26 against 15 of 26); policy fairness 1 requires 0.80.","value":0.2692307692307692,"count":7,"size":26,"reference":{"sex":"M"},"reference_value":0.5769230769230769,"reference_count":15,"reference_size":26,"ratio":0.4666666666666667,"difference":-0.3076923076923077,"from":"2026-02-23T09:00:00Z","to":"2026-03-02T09:00:00Z","counts":{"size":26,"selected":7,"labelled":1,"tp":1,"fp":0,"tn":0,"fn":0},"change":null,"baseline":null,"compared":"ratio","allowed":[0.8,1.25],"interval":[0.22814665804077544,0.9116654169092108],"limits":{"min_ratio":0.8},"evidence":"observed","z":null,"critical_z":null,"window":"7d","span":"7d","worse_off":{"group":{"sex":"F"},"than":{"sex":"M"},"ratio":0.4666666666666667,"size":26,"people":8}}]},"labels":{"alertname":"four-fifths","policy":"fairness","model":"hiring","by":"sex","group":"F","severity":"warning"},"fired_at":1772440260.0,"resolved_at":null,"resolution":null,"outcome":null,"exception":null,"told":[],"id":null,"began":null,"cause":null,"acknowledged_by":null,"assigned_to":null,"silence":null}');
INSERT INTO "alerts" VALUES(5,'3c5d4124e45deb9a',1,'resolved',1772440260.0,1772443840.0,'{"key":["fairness","price","pricing","breach",[],[["sex","M"]]],"started_at":1772440260.0,"finding":{"version":"1","summary":"The mean apr of the M group (sex) was 1.01 lower than that of the F group in the last 7 days (6.14 against 7.15, from 15 and 15 values); policy fairness 1 allows a gap of 0.50.","value":"-1.0100","limit":"0.50","verdicts":[{"policy":"fairness","version":"1","rule":"price","model":"pricing","segment":{},"by":["sex"],"group":{"sex":"M"},"metric":"mean","status":"breach","reason":null,"summary":"The mean apr of the M group (sex) was 1.01 lower than that of the F group in the last 7 days (6.14 against 7.15, from 15 and 15 values); policy fairness 1 allows a gap of 0.50.","value":6.14,"count":null,"size":15,"reference":{"sex":"F"},"reference_value":7.15,"reference_count":null,"reference_size":15,"ratio":0.8587412587412587,"difference":-1.01,"from":"2026-02-23T09:00:00Z","to":"2026-03-02T09:00:00Z","counts":{"size":15,"selected":0,"labelled":0,"tp":0,"fp":0,"tn":0,"fn":0},"change":null,"baseline":null,"compared":"difference","allowed":[-0.5,0.5],"interval":[-1.382938180746717,-0.6370618192532844],"limits":{"max_difference":0.5},"evidence":"observed","z":null,"critical_z":null,"window":"7d","span":"7d","worse_off":{"group":{"sex":"M"},"than":{"sex":"F"},"ratio":0.8587412587412587,"size":15,"people":null},"of":"apr","standardized_difference":-1.938215155698017}]},"labels":{"alertname":"price","policy":"fairness","model":"pricing","by":"sex","group":"M","severity":"warning"},"fired_at":1772440260.0,"resolved_at":1772443840.0,"resolution":"corrected","outcome":{"version":"1","summary":"The decisions behind it were corrected. At 2026-03-02 08:31 UTC, 15 decisions of model pricing, made from 2026-03-02 08:00 UTC to 2026-03-02 09:00 UTC, were replaced or added from prices.csv, by operations. Reason: wrong prices","value":"","limit":"","verdicts":[]},"exception":null,"told":[],"id":5,"began":null,"cause":null,"acknowledged_by":null,"assigned_to":null,"silence":null}');
CREATE TABLE buckets (
    model INTEGER NOT NULL,
    bucket INTEGER NOT NULL,
    last_arrival REAL NOT NULL,
    sealed INTEGER NOT NULL DEFAULT 0,  -- 1: takes no decisions; 2: and its rows are gone
    revision INTEGER NOT NULL DEFAULT 1,  -- rises whenever its counts change
    PRIMARY KEY (model, bucket)
) WITHOUT ROWID;
INSERT INTO "buckets" VALUES(1,1772017200,1772440200.0,0,2);
INSERT INTO "buckets" VALUES(1,1772438400,1772440201.0,0,2);
INSERT INTO "buckets" VALUES(2,1772438400,1772440201.0,0,2);
INSERT INTO "buckets" VALUES(3,1772438400,1772440261.0,0,1);
CREATE TABLE cells (
    id INTEGER PRIMARY KEY,
    model INTEGER NOT NULL,
    pairs TEXT NOT NULL,  -- JSON: sorted [attribute, value] pairs, without unknown values
    digest TEXT NOT NULL,
    UNIQUE (model, digest)
);
INSERT INTO "cells" VALUES(1,1,'[["sex","F"]]','12599e81402f61dea0cd43347b541a1c');
INSERT INTO "cells" VALUES(2,1,'[["sex","M"]]','1b744bddbcaaa69560b0eb58d5e0f2f6');
INSERT INTO "cells" VALUES(3,1,'[["sex","test"]]','0a02f6157ef696326fba690f3dedade2');
INSERT INTO "cells" VALUES(4,2,'[["sex","M"]]','1b744bddbcaaa69560b0eb58d5e0f2f6');
INSERT INTO "cells" VALUES(5,2,'[["sex","F"]]','12599e81402f61dea0cd43347b541a1c');
INSERT INTO "cells" VALUES(6,3,'[["sex","F"]]','12599e81402f61dea0cd43347b541a1c');
INSERT INTO "cells" VALUES(7,3,'[["sex","M"]]','1b744bddbcaaa69560b0eb58d5e0f2f6');
CREATE TABLE classes (
    model INTEGER NOT NULL,
    bucket INTEGER NOT NULL,
    cell INTEGER NOT NULL,
    pair INTEGER NOT NULL,  -- the decided class and the label: see `counts/decisions.py`
    n INTEGER NOT NULL,
    PRIMARY KEY (model, bucket, cell, pair)
) WITHOUT ROWID;
CREATE TABLE clock (id INTEGER PRIMARY KEY, confirmed REAL NOT NULL, readings TEXT NOT NULL);
INSERT INTO "clock" VALUES(1,1772440200.0,'{"now":1772440200.0,"confirmed":1772440200.0,"running":421200.0,"earlier":[]}');
CREATE TABLE configurations (  -- in the order in which replicas first brought them
    id INTEGER PRIMARY KEY,
    digest TEXT NOT NULL UNIQUE
);
CREATE TABLE counts (
    model INTEGER NOT NULL,
    bucket INTEGER NOT NULL,
    cell INTEGER NOT NULL,
    tn INTEGER NOT NULL,
    fn INTEGER NOT NULL,
    unlabelled_negative INTEGER NOT NULL,
    fp INTEGER NOT NULL,
    tp INTEGER NOT NULL,
    unlabelled_positive INTEGER NOT NULL, undecided INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (model, bucket, cell)
) WITHOUT ROWID;
INSERT INTO "counts" VALUES(1,1772017200,1,0,0,3,0,0,3,0);
INSERT INTO "counts" VALUES(1,1772017200,2,0,0,3,0,0,3,0);
INSERT INTO "counts" VALUES(1,1772438400,1,0,0,16,0,1,3,0);
INSERT INTO "counts" VALUES(1,1772438400,2,0,0,8,0,0,12,0);
INSERT INTO "counts" VALUES(2,1772438400,4,0,0,15,0,0,0,0);
INSERT INTO "counts" VALUES(2,1772438400,5,0,0,15,0,0,0,0);
INSERT INTO "counts" VALUES(3,1772438400,6,0,0,10,0,0,10,0);
INSERT INTO "counts" VALUES(3,1772438400,7,0,0,10,0,0,10,0);
CREATE TABLE decision_values (
    model INTEGER NOT NULL,
    number INTEGER NOT NULL,
    value_number INTEGER NOT NULL,
    value INTEGER,
    actual INTEGER,
    actual_time INTEGER,
    PRIMARY KEY (model, number, value_number)
) WITHOUT ROWID;
INSERT INTO "decision_values" VALUES(2,42,82575933,4618441417868443648,NULL,NULL);
INSERT INTO "decision_values" VALUES(2,43,82575933,4618452676867512074,NULL,NULL);
INSERT INTO "decision_values" VALUES(2,44,82575933,4618463935866580500,NULL,NULL);
INSERT INTO "decision_values" VALUES(2,45,82575933,4618475194865648927,NULL,NULL);
INSERT INTO "decision_values" VALUES(2,46,82575933,4618486453864717353,NULL,NULL);
INSERT INTO "decision_values" VALUES(2,47,82575933,4618497712863785779,NULL,NULL);
INSERT INTO "decision_values" VALUES(2,48,82575933,4618508971862854205,NULL,NULL);
INSERT INTO "decision_values" VALUES(2,49,82575933,4618520230861922632,NULL,NULL);
INSERT INTO "decision_values" VALUES(2,50,82575933,4618531489860991058,NULL,NULL);
INSERT INTO "decision_values" VALUES(2,51,82575933,4618542748860059484,NULL,NULL);
INSERT INTO "decision_values" VALUES(2,52,82575933,4618554007859127910,NULL,NULL);
INSERT INTO "decision_values" VALUES(2,53,82575933,4618565266858196337,NULL,NULL);
INSERT INTO "decision_values" VALUES(2,54,82575933,4618576525857264763,NULL,NULL);
INSERT INTO "decision_values" VALUES(2,55,82575933,4618587784856333189,NULL,NULL);
INSERT INTO "decision_values" VALUES(2,56,82575933,4618599043855401615,NULL,NULL);
INSERT INTO "decision_values" VALUES(2,57,82575933,4618610302854470042,NULL,NULL);
INSERT INTO "decision_values" VALUES(2,58,82575933,4618621561853538468,NULL,NULL);
INSERT INTO "decision_values" VALUES(2,59,82575933,4618632820852606894,NULL,NULL);
INSERT INTO "decision_values" VALUES(2,60,82575933,4618644079851675320,NULL,NULL);
INSERT INTO "decision_values" VALUES(2,61,82575933,4618655338850743747,NULL,NULL);
INSERT INTO "decision_values" VALUES(2,62,82575933,4618666597849812173,NULL,NULL);
INSERT INTO "decision_values" VALUES(2,63,82575933,4618677856848880599,NULL,NULL);
INSERT INTO "decision_values" VALUES(2,64,82575933,4618689115847949025,NULL,NULL);
INSERT INTO "decision_values" VALUES(2,65,82575933,4618700374847017452,NULL,NULL);
INSERT INTO "decision_values" VALUES(2,66,82575933,4618711633846085878,NULL,NULL);
INSERT INTO "decision_values" VALUES(2,67,82575933,4618722892845154304,NULL,NULL);
INSERT INTO "decision_values" VALUES(2,68,82575933,4618734151844222730,NULL,NULL);
INSERT INTO "decision_values" VALUES(2,69,82575933,4618745410843291156,NULL,NULL);
INSERT INTO "decision_values" VALUES(2,70,82575933,4618756669842359583,NULL,NULL);
INSERT INTO "decision_values" VALUES(2,71,82575933,4618767928841428009,NULL,NULL);
CREATE TABLE decisions (
    number INTEGER NOT NULL PRIMARY KEY,
    model INTEGER NOT NULL,
    id TEXT NOT NULL,
    bucket INTEGER,  -- null until the decision itself arrives
    decision INTEGER,
    score_bin INTEGER,
    cell INTEGER,
    attributes_time INTEGER,
    older_attributes TEXT,  -- JSON: the time of each attribute older than attributes_time
    waiting_since INTEGER,  -- seconds; null once the decision has arrived
    subject TEXT
, score INTEGER, probabilities TEXT, revisions TEXT);
INSERT INTO "decisions" VALUES(1,1,'f0',1772438400,1,NULL,1,1772440200000000,NULL,NULL,NULL,4606281698874543309,NULL,NULL);
INSERT INTO "decisions" VALUES(2,1,'f1',1772438400,1,NULL,1,1772440200000000,NULL,NULL,NULL,4606281698874543309,NULL,NULL);
INSERT INTO "decisions" VALUES(3,1,'f2',1772438400,1,NULL,1,1772440200000000,NULL,NULL,NULL,4606281698874543309,NULL,NULL);
INSERT INTO "decisions" VALUES(4,1,'f3',1772438400,1,NULL,1,1772440200000000,NULL,NULL,NULL,4606281698874543309,NULL,NULL);
INSERT INTO "decisions" VALUES(5,1,'f4',1772438400,0,NULL,1,1772440200000000,NULL,NULL,NULL,4596373779694328218,NULL,NULL);
INSERT INTO "decisions" VALUES(6,1,'f5',1772438400,0,NULL,1,1772440200000000,NULL,NULL,NULL,4596373779694328218,NULL,NULL);
INSERT INTO "decisions" VALUES(7,1,'f6',1772438400,0,NULL,1,1772440200000000,NULL,NULL,NULL,4596373779694328218,NULL,NULL);
INSERT INTO "decisions" VALUES(8,1,'f7',1772438400,0,NULL,1,1772440200000000,NULL,NULL,NULL,4596373779694328218,NULL,NULL);
INSERT INTO "decisions" VALUES(9,1,'f8',1772438400,0,NULL,1,1772440200000000,NULL,NULL,NULL,4596373779694328218,NULL,NULL);
INSERT INTO "decisions" VALUES(10,1,'f9',1772438400,0,NULL,1,1772440200000000,NULL,NULL,NULL,4596373779694328218,NULL,NULL);
INSERT INTO "decisions" VALUES(11,1,'f10',1772438400,0,NULL,1,1772440200000000,NULL,NULL,NULL,4596373779694328218,NULL,NULL);
INSERT INTO "decisions" VALUES(12,1,'f11',1772438400,0,NULL,1,1772440200000000,NULL,NULL,NULL,4596373779694328218,NULL,NULL);
INSERT INTO "decisions" VALUES(13,1,'f12',1772438400,0,NULL,1,1772440200000000,NULL,NULL,NULL,4596373779694328218,NULL,NULL);
INSERT INTO "decisions" VALUES(14,1,'f13',1772438400,0,NULL,1,1772440200000000,NULL,NULL,NULL,4596373779694328218,NULL,NULL);
INSERT INTO "decisions" VALUES(15,1,'f14',1772438400,0,NULL,1,1772440200000000,NULL,NULL,NULL,4596373779694328218,NULL,NULL);
INSERT INTO "decisions" VALUES(16,1,'f15',1772438400,0,NULL,1,1772440200000000,NULL,NULL,NULL,4596373779694328218,NULL,NULL);
INSERT INTO "decisions" VALUES(17,1,'f16',1772438400,0,NULL,1,1772440200000000,NULL,NULL,NULL,4596373779694328218,NULL,NULL);
INSERT INTO "decisions" VALUES(18,1,'f17',1772438400,0,NULL,1,1772440200000000,NULL,NULL,NULL,4596373779694328218,NULL,NULL);
INSERT INTO "decisions" VALUES(19,1,'f18',1772438400,0,NULL,1,1772440200000000,NULL,NULL,NULL,4596373779694328218,NULL,NULL);
INSERT INTO "decisions" VALUES(20,1,'f19',1772438400,0,NULL,1,1772440200000000,NULL,NULL,NULL,4596373779694328218,NULL,NULL);
INSERT INTO "decisions" VALUES(21,1,'m0',1772438400,1,NULL,2,1772440200000000,NULL,NULL,NULL,4605380978949069210,NULL,'{"decision":[2.0,0]}');
INSERT INTO "decisions" VALUES(22,1,'m1',1772438400,1,NULL,2,1772440200000000,NULL,NULL,NULL,4606281698874543309,NULL,NULL);
INSERT INTO "decisions" VALUES(23,1,'m2',1772438400,1,NULL,2,1772440200000000,NULL,NULL,NULL,4606281698874543309,NULL,NULL);
INSERT INTO "decisions" VALUES(24,1,'m3',1772438400,1,NULL,2,1772440200000000,NULL,NULL,NULL,4606281698874543309,NULL,NULL);
INSERT INTO "decisions" VALUES(25,1,'m4',1772438400,1,NULL,2,1772440200000000,NULL,NULL,NULL,4606281698874543309,NULL,NULL);
INSERT INTO "decisions" VALUES(26,1,'m5',1772438400,1,NULL,2,1772440200000000,NULL,NULL,NULL,4606281698874543309,NULL,NULL);
INSERT INTO "decisions" VALUES(27,1,'m6',1772438400,1,NULL,2,1772440200000000,NULL,NULL,NULL,4606281698874543309,NULL,NULL);
INSERT INTO "decisions" VALUES(28,1,'m7',1772438400,1,NULL,2,1772440200000000,NULL,NULL,NULL,4606281698874543309,NULL,NULL);
INSERT INTO "decisions" VALUES(29,1,'m8',1772438400,1,NULL,2,1772440200000000,NULL,NULL,NULL,4606281698874543309,NULL,NULL);
INSERT INTO "decisions" VALUES(30,1,'m9',1772438400,1,NULL,2,1772440200000000,NULL,NULL,NULL,4606281698874543309,NULL,NULL);
INSERT INTO "decisions" VALUES(31,1,'m10',1772438400,1,NULL,2,1772440200000000,NULL,NULL,NULL,4606281698874543309,NULL,NULL);
INSERT INTO "decisions" VALUES(32,1,'m11',1772438400,1,NULL,2,1772440200000000,NULL,NULL,NULL,4606281698874543309,NULL,NULL);
INSERT INTO "decisions" VALUES(33,1,'m12',1772438400,0,NULL,2,1772440200000000,NULL,NULL,NULL,4596373779694328218,NULL,NULL);
INSERT INTO "decisions" VALUES(34,1,'m13',1772438400,0,NULL,2,1772440200000000,NULL,NULL,NULL,4596373779694328218,NULL,NULL);
INSERT INTO "decisions" VALUES(35,1,'m14',1772438400,0,NULL,2,1772440200000000,NULL,NULL,NULL,4596373779694328218,NULL,NULL);
INSERT INTO "decisions" VALUES(36,1,'m15',1772438400,0,NULL,2,1772440200000000,NULL,NULL,NULL,4596373779694328218,NULL,NULL);
INSERT INTO "decisions" VALUES(37,1,'m16',1772438400,0,NULL,2,1772440200000000,NULL,NULL,NULL,4596373779694328218,NULL,NULL);
INSERT INTO "decisions" VALUES(38,1,'m17',1772438400,0,NULL,2,1772440200000000,NULL,NULL,NULL,4596373779694328218,NULL,NULL);
INSERT INTO "decisions" VALUES(39,1,'m18',1772438400,0,NULL,2,1772440200000000,NULL,NULL,NULL,4596373779694328218,NULL,NULL);
INSERT INTO "decisions" VALUES(40,1,'m19',1772438400,0,NULL,2,1772440200000000,NULL,NULL,NULL,4596373779694328218,NULL,NULL);
INSERT INTO "decisions" VALUES(41,1,'early',NULL,NULL,NULL,NULL,NULL,NULL,1772440200,NULL,NULL,NULL,NULL);
INSERT INTO "decisions" VALUES(42,2,'p0',1772438400,0,NULL,4,1772440200000000,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "decisions" VALUES(43,2,'p1',1772438400,0,NULL,5,1772440200000000,NULL,NULL,NULL,NULL,NULL,'{"values.apr":[null,1106206833],"stand-in":[null,1106206833]}');
INSERT INTO "decisions" VALUES(44,2,'p2',1772438400,0,NULL,4,1772440200000000,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "decisions" VALUES(45,2,'p3',1772438400,0,NULL,5,1772440200000000,NULL,NULL,NULL,NULL,NULL,'{"values.apr":[null,1106206833],"stand-in":[null,1106206833]}');
INSERT INTO "decisions" VALUES(46,2,'p4',1772438400,0,NULL,4,1772440200000000,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "decisions" VALUES(47,2,'p5',1772438400,0,NULL,5,1772440200000000,NULL,NULL,NULL,NULL,NULL,'{"values.apr":[null,1106206833],"stand-in":[null,1106206833]}');
INSERT INTO "decisions" VALUES(48,2,'p6',1772438400,0,NULL,4,1772440200000000,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "decisions" VALUES(49,2,'p7',1772438400,0,NULL,5,1772440200000000,NULL,NULL,NULL,NULL,NULL,'{"values.apr":[null,1106206833],"stand-in":[null,1106206833]}');
INSERT INTO "decisions" VALUES(50,2,'p8',1772438400,0,NULL,4,1772440200000000,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "decisions" VALUES(51,2,'p9',1772438400,0,NULL,5,1772440200000000,NULL,NULL,NULL,NULL,NULL,'{"values.apr":[null,1106206833],"stand-in":[null,1106206833]}');
INSERT INTO "decisions" VALUES(52,2,'p10',1772438400,0,NULL,4,1772440200000000,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "decisions" VALUES(53,2,'p11',1772438400,0,NULL,5,1772440200000000,NULL,NULL,NULL,NULL,NULL,'{"values.apr":[null,1106206833],"stand-in":[null,1106206833]}');
INSERT INTO "decisions" VALUES(54,2,'p12',1772438400,0,NULL,4,1772440200000000,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "decisions" VALUES(55,2,'p13',1772438400,0,NULL,5,1772440200000000,NULL,NULL,NULL,NULL,NULL,'{"values.apr":[null,1106206833],"stand-in":[null,1106206833]}');
INSERT INTO "decisions" VALUES(56,2,'p14',1772438400,0,NULL,4,1772440200000000,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "decisions" VALUES(57,2,'p15',1772438400,0,NULL,5,1772440200000000,NULL,NULL,NULL,NULL,NULL,'{"values.apr":[null,1106206833],"stand-in":[null,1106206833]}');
INSERT INTO "decisions" VALUES(58,2,'p16',1772438400,0,NULL,4,1772440200000000,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "decisions" VALUES(59,2,'p17',1772438400,0,NULL,5,1772440200000000,NULL,NULL,NULL,NULL,NULL,'{"values.apr":[null,1106206833],"stand-in":[null,1106206833]}');
INSERT INTO "decisions" VALUES(60,2,'p18',1772438400,0,NULL,4,1772440200000000,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "decisions" VALUES(61,2,'p19',1772438400,0,NULL,5,1772440200000000,NULL,NULL,NULL,NULL,NULL,'{"values.apr":[null,1106206833],"stand-in":[null,1106206833]}');
INSERT INTO "decisions" VALUES(62,2,'p20',1772438400,0,NULL,4,1772440200000000,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "decisions" VALUES(63,2,'p21',1772438400,0,NULL,5,1772440200000000,NULL,NULL,NULL,NULL,NULL,'{"values.apr":[null,1106206833],"stand-in":[null,1106206833]}');
INSERT INTO "decisions" VALUES(64,2,'p22',1772438400,0,NULL,4,1772440200000000,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "decisions" VALUES(65,2,'p23',1772438400,0,NULL,5,1772440200000000,NULL,NULL,NULL,NULL,NULL,'{"values.apr":[null,1106206833],"stand-in":[null,1106206833]}');
INSERT INTO "decisions" VALUES(66,2,'p24',1772438400,0,NULL,4,1772440200000000,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "decisions" VALUES(67,2,'p25',1772438400,0,NULL,5,1772440200000000,NULL,NULL,NULL,NULL,NULL,'{"values.apr":[null,1106206833],"stand-in":[null,1106206833]}');
INSERT INTO "decisions" VALUES(68,2,'p26',1772438400,0,NULL,4,1772440200000000,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "decisions" VALUES(69,2,'p27',1772438400,0,NULL,5,1772440200000000,NULL,NULL,NULL,NULL,NULL,'{"values.apr":[null,1106206833],"stand-in":[null,1106206833]}');
INSERT INTO "decisions" VALUES(70,2,'p28',1772438400,0,NULL,4,1772440200000000,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "decisions" VALUES(71,2,'p29',1772438400,0,NULL,5,1772440200000000,NULL,NULL,NULL,NULL,NULL,'{"values.apr":[null,1106206833],"stand-in":[null,1106206833]}');
CREATE TABLE files (digest TEXT NOT NULL PRIMARY KEY, first_loaded_at REAL NOT NULL);
CREATE TABLE group_values (
    id INTEGER PRIMARY KEY,
    model INTEGER NOT NULL,
    attribute TEXT NOT NULL,
    shown TEXT NOT NULL
);
INSERT INTO "group_values" VALUES(1,1,'sex','F');
INSERT INTO "group_values" VALUES(2,1,'sex','M');
INSERT INTO "group_values" VALUES(3,1,'sex','test');
INSERT INTO "group_values" VALUES(4,2,'sex','M');
INSERT INTO "group_values" VALUES(5,2,'sex','F');
INSERT INTO "group_values" VALUES(6,3,'sex','F');
INSERT INTO "group_values" VALUES(7,3,'sex','M');
CREATE TABLE hourly_totals (
    hour INTEGER NOT NULL,
    model TEXT NOT NULL,
    result TEXT NOT NULL,
    n INTEGER NOT NULL,
    PRIMARY KEY (hour, model, result)
) WITHOUT ROWID;
INSERT INTO "hourly_totals" VALUES(1772017200,'hiring','accepted',14);
INSERT INTO "hourly_totals" VALUES(1772438400,'','rejected',1);
INSERT INTO "hourly_totals" VALUES(1772438400,'hiring','accepted',43);
INSERT INTO "hourly_totals" VALUES(1772438400,'pricing','accepted',45);
INSERT INTO "hourly_totals" VALUES(1772438400,'warehouse','accepted',40);
CREATE TABLE id_keys (
    id_key INTEGER NOT NULL,
    number INTEGER NOT NULL,
    PRIMARY KEY (id_key, number)
) WITHOUT ROWID;
INSERT INTO "id_keys" VALUES(-138569489474920,25);
INSERT INTO "id_keys" VALUES(-134939385153663,11);
INSERT INTO "id_keys" VALUES(-130048415288463,1);
INSERT INTO "id_keys" VALUES(-128751888227694,49);
INSERT INTO "id_keys" VALUES(-128189264813491,68);
INSERT INTO "id_keys" VALUES(-126974836181039,39);
INSERT INTO "id_keys" VALUES(-119943798618843,12);
INSERT INTO "id_keys" VALUES(-117507491403413,27);
INSERT INTO "id_keys" VALUES(-105428496468000,17);
INSERT INTO "id_keys" VALUES(-105296255891488,22);
INSERT INTO "id_keys" VALUES(-100177906341973,43);
INSERT INTO "id_keys" VALUES(-96521432940963,38);
INSERT INTO "id_keys" VALUES(-95032693891845,62);
INSERT INTO "id_keys" VALUES(-94786831968495,56);
INSERT INTO "id_keys" VALUES(-93398503973633,50);
INSERT INTO "id_keys" VALUES(-91916085716701,36);
INSERT INTO "id_keys" VALUES(-83961462060812,53);
INSERT INTO "id_keys" VALUES(-79552783193984,3);
INSERT INTO "id_keys" VALUES(-76092499712347,35);
INSERT INTO "id_keys" VALUES(-74841960150992,55);
INSERT INTO "id_keys" VALUES(-74338217354214,7);
INSERT INTO "id_keys" VALUES(-71826960552599,60);
INSERT INTO "id_keys" VALUES(-64754766554807,28);
INSERT INTO "id_keys" VALUES(-64675938068231,14);
INSERT INTO "id_keys" VALUES(-61174886820762,4);
INSERT INTO "id_keys" VALUES(-55475992469668,9);
INSERT INTO "id_keys" VALUES(-53267002879544,32);
INSERT INTO "id_keys" VALUES(-52907704960457,48);
INSERT INTO "id_keys" VALUES(-46087822516341,46);
INSERT INTO "id_keys" VALUES(-45405559459783,65);
INSERT INTO "id_keys" VALUES(-45297422400413,13);
INSERT INTO "id_keys" VALUES(-39283238706894,2);
INSERT INTO "id_keys" VALUES(-34844352307009,5);
INSERT INTO "id_keys" VALUES(-33563564916610,10);
INSERT INTO "id_keys" VALUES(-32896981876366,69);
INSERT INTO "id_keys" VALUES(-30345707522006,21);
INSERT INTO "id_keys" VALUES(-25410922649074,40);
INSERT INTO "id_keys" VALUES(-23108612287714,71);
INSERT INTO "id_keys" VALUES(-18754903456604,15);
INSERT INTO "id_keys" VALUES(-5805503735066,19);
INSERT INTO "id_keys" VALUES(-4475883955350,6);
INSERT INTO "id_keys" VALUES(7531815664978,18);
INSERT INTO "id_keys" VALUES(12231833988066,63);
INSERT INTO "id_keys" VALUES(21225110292343,45);
INSERT INTO "id_keys" VALUES(27271895788304,41);
INSERT INTO "id_keys" VALUES(29845307786043,29);
INSERT INTO "id_keys" VALUES(30264312336230,57);
INSERT INTO "id_keys" VALUES(31359806133334,20);
INSERT INTO "id_keys" VALUES(34411587120417,30);
INSERT INTO "id_keys" VALUES(40198953692744,16);
INSERT INTO "id_keys" VALUES(44737870670387,44);
INSERT INTO "id_keys" VALUES(48827573596220,54);
INSERT INTO "id_keys" VALUES(55452255024601,34);
INSERT INTO "id_keys" VALUES(61981536701918,47);
INSERT INTO "id_keys" VALUES(66831894207328,61);
INSERT INTO "id_keys" VALUES(77152002798316,66);
INSERT INTO "id_keys" VALUES(77348178903944,51);
INSERT INTO "id_keys" VALUES(78455716578974,26);
INSERT INTO "id_keys" VALUES(80298017093954,67);
INSERT INTO "id_keys" VALUES(82183090253598,52);
INSERT INTO "id_keys" VALUES(82990912540495,8);
INSERT INTO "id_keys" VALUES(84929914875403,31);
INSERT INTO "id_keys" VALUES(91747900479858,23);
INSERT INTO "id_keys" VALUES(94701794945508,59);
INSERT INTO "id_keys" VALUES(95515371139050,42);
INSERT INTO "id_keys" VALUES(97305365840035,70);
INSERT INTO "id_keys" VALUES(97618730607098,33);
INSERT INTO "id_keys" VALUES(97883267160786,64);
INSERT INTO "id_keys" VALUES(98464317987950,37);
INSERT INTO "id_keys" VALUES(118756431659362,58);
INSERT INTO "id_keys" VALUES(127833132856377,24);
CREATE TABLE labels (
    number INTEGER NOT NULL PRIMARY KEY,
    label INTEGER NOT NULL,
    label_time INTEGER NOT NULL
);
INSERT INTO "labels" VALUES(1,1,1772440200000000);
INSERT INTO "labels" VALUES(41,1,1772440200000000);
CREATE TABLE leader (id INTEGER PRIMARY KEY, holder TEXT NOT NULL, until REAL, snapshot TEXT);
CREATE TABLE losses (  -- the lost parts in `signs` that may yet arrive intact
    model INTEGER NOT NULL,
    id_key INTEGER NOT NULL,
    part TEXT NOT NULL,
    bucket INTEGER NOT NULL,
    since INTEGER NOT NULL,
    PRIMARY KEY (model, id_key, part)
) WITHOUT ROWID;
INSERT INTO "losses" VALUES(1,22879035075033,'decision',1772438400,1772440200);
CREATE TABLE model_definitions (
    id INTEGER PRIMARY KEY,
    model INTEGER NOT NULL,
    at REAL NOT NULL,
    definition TEXT NOT NULL
);
INSERT INTO "model_definitions" VALUES(1,1,1772019000.0,'{"threshold":0.5,"fields":{"revision":"revision"},"attributes":{"sex":{}},"label_wait":"2d","bucket":"1h"}');
INSERT INTO "model_definitions" VALUES(2,2,1772019000.0,'{"favourable":"negative","attributes":{"sex":{}},"values":{"apr":{}},"bucket":"1h","label_wait":"400d"}');
INSERT INTO "model_definitions" VALUES(3,3,1772019000.0,'{"attributes":{"sex":{}},"bucket":"1h","label_wait":"400d"}');
CREATE TABLE models (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    last_event_at REAL,
    waiting INTEGER NOT NULL DEFAULT 0  -- rows of `decisions` that have no decision yet
);
INSERT INTO "models" VALUES(1,'hiring',1772440260.0,1);
INSERT INTO "models" VALUES(2,'pricing',1772440260.0,0);
INSERT INTO "models" VALUES(3,'warehouse',1772440260.0,0);
CREATE TABLE monitored (  -- unbroken runs of evaluations
    id INTEGER PRIMARY KEY,
    first REAL NOT NULL,
    last REAL NOT NULL
);
INSERT INTO "monitored" VALUES(1,1772019000.0,1772019000.0);
INSERT INTO "monitored" VALUES(2,1772440260.0,1772440260.0);
INSERT INTO "monitored" VALUES(3,1772443840.0,1772443840.0);
INSERT INTO "monitored" VALUES(4,1772447420.0,1772447420.0);
INSERT INTO "monitored" VALUES(5,1772451000.0,1772451000.0);
CREATE TABLE offsets (
    topic TEXT NOT NULL,
    part INTEGER NOT NULL,
    next INTEGER NOT NULL,
    mark INTEGER,
    caught_up_at REAL,  -- everything that it held at this time has been counted
    PRIMARY KEY (topic, part)
) WITHOUT ROWID;
INSERT INTO "offsets" VALUES('events',0,7,99,NULL);
CREATE TABLE outbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    uid TEXT NOT NULL,
    destination TEXT NOT NULL,
    alerts TEXT NOT NULL,
    created_at REAL NOT NULL,
    due_at REAL NOT NULL DEFAULT 0,
    attempts INTEGER NOT NULL DEFAULT 0,
    holds_all INTEGER NOT NULL DEFAULT 0,  -- nothing else goes to the destination before due_at
    failed INTEGER NOT NULL DEFAULT 0,
    error TEXT
, postponed_at REAL NOT NULL DEFAULT 0, split_from INTEGER);
CREATE TABLE policy_switches (
    id INTEGER PRIMARY KEY,
    at REAL NOT NULL,
    policy TEXT NOT NULL,
    version TEXT  -- null: withdrawn
);
INSERT INTO "policy_switches" VALUES(1,1772019000.0,'fairness','1');
CREATE TABLE policy_versions (
    policy TEXT NOT NULL,
    version TEXT NOT NULL,
    source TEXT NOT NULL,
    text TEXT NOT NULL,
    sha256 TEXT NOT NULL,
    PRIMARY KEY (policy, version)
);
INSERT INTO "policy_versions" VALUES('fairness','1','/srv/fairgauge/rules/policy.yaml','policy: fairness
rules:
- by: &id001
  - sex
  evidence: observed
  metric: favourable_rate
  min_group_size: 10
  min_ratio: 0.8
  model: hiring
  name: four-fifths
  window: 7d
- by: *id001
  evidence: observed
  max_difference: 0.5
  metric: mean
  min_group_size: 10
  model: pricing
  name: price
  of: apr
  window: 7d
- by: *id001
  evidence: observed
  metric: favourable_rate
  min_group_size: 10
  min_ratio: 0.8
  model: warehouse
  name: counted
  unknown_for: 1h
  window: 7d
schema: 1
version: ''1''
','bf3d917c979ca5b69f4a2217d87ff60f8b922f6c4d2f62f261110d0e7498a372');
CREATE TABLE probability_sums (  -- see `counts/probabilities.py`
    model INTEGER NOT NULL,
    bucket INTEGER NOT NULL,
    cell INTEGER NOT NULL,
    term INTEGER NOT NULL,
    group_0 INTEGER NOT NULL,
    group_1 INTEGER NOT NULL,
    group_2 INTEGER NOT NULL,
    group_3 INTEGER NOT NULL,
    group_4 INTEGER NOT NULL,
    group_5 INTEGER NOT NULL,
    group_6 INTEGER NOT NULL,
    group_7 INTEGER NOT NULL,
    group_8 INTEGER NOT NULL,
    PRIMARY KEY (model, bucket, cell, term)
) WITHOUT ROWID;
CREATE TABLE pushed (  -- what each source last sent, so that it can be taken out again
    model INTEGER NOT NULL,
    bucket INTEGER NOT NULL,
    source TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (model, bucket, source)
);
INSERT INTO "pushed" VALUES(3,1772438400,'nightly','{"rows":{"outcomes":[[1772438400,6,0,0,10,0,0,10,0],[1772438400,7,0,0,10,0,0,10,0]]},"lost":{"decision":1}}');
CREATE TABLE rejected (
    id INTEGER PRIMARY KEY,
    at REAL NOT NULL,
    source TEXT NOT NULL,
    position INTEGER NOT NULL,
    reason TEXT NOT NULL,
    partial INTEGER NOT NULL,
    digest TEXT NOT NULL,  -- of the reason
    UNIQUE (source, position, digest)
);
INSERT INTO "rejected" VALUES(1,1772440200.0,'test',41,'score ''high'' is not a finite number',0,'727a664e3eeae68c3e7b673fb70c050a');
CREATE TABLE reopened (  -- sealed buckets that take the groups which were retracted from them
    model INTEGER NOT NULL,
    bucket INTEGER NOT NULL,
    groups TEXT NOT NULL
);
INSERT INTO "reopened" VALUES(1,1772017200,'{"sex":["test"]}');
CREATE TABLE repairs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL,  -- the same for all the steps of one repair
    model TEXT NOT NULL,
    kind TEXT NOT NULL,
    author TEXT NOT NULL,
    reason TEXT NOT NULL,
    source TEXT NOT NULL,
    started_at REAL NOT NULL,
    at REAL NOT NULL,  -- of its latest step
    decisions INTEGER NOT NULL,
    first INTEGER NOT NULL,  -- this and the next span the buckets that it changed
    last INTEGER NOT NULL,
    UNIQUE (name, model)
);
INSERT INTO "repairs" VALUES(1,'4313c9145a95459c8e959562353bdb4b','hiring','retract','operations','test traffic','sex test',1772440200.0,1772440200.0,2,1772017200,1772020800);
INSERT INTO "repairs" VALUES(2,'revision 492344 ','hiring','revision','','','',1772440260.0,1772440260.0,1,1772438400,1772442000);
INSERT INTO "repairs" VALUES(3,'e04cced514c3495d871128db79edc514','pricing','replace','operations','wrong prices','prices.csv',1772440260.0,1772440260.0,15,1772438400,1772442000);
CREATE TABLE replicas (  -- in the order in which they started
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    holder TEXT NOT NULL,
    settings INTEGER,  -- this and the next are ids of `configurations`
    policies INTEGER,
    until REAL  -- 0: it has stopped
);
CREATE TABLE scores (
    model INTEGER NOT NULL,
    bucket INTEGER NOT NULL,
    cell INTEGER NOT NULL,
    bin INTEGER NOT NULL,
    n INTEGER NOT NULL, label_0 INTEGER NOT NULL DEFAULT 0, label_1 INTEGER NOT NULL DEFAULT 0, on_edge INTEGER NOT NULL DEFAULT 0, positive INTEGER NOT NULL DEFAULT 0, positive_0 INTEGER NOT NULL DEFAULT 0, positive_1 INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (model, bucket, cell, bin)
) WITHOUT ROWID;
INSERT INTO "scores" VALUES(1,1772017200,1,1091,3,0,0,3,0,0,0);
INSERT INTO "scores" VALUES(1,1772017200,1,1161,3,0,0,3,3,0,0);
INSERT INTO "scores" VALUES(1,1772017200,2,1091,3,0,0,3,0,0,0);
INSERT INTO "scores" VALUES(1,1772017200,2,1161,3,0,0,3,3,0,0);
INSERT INTO "scores" VALUES(1,1772438400,1,1091,16,0,0,16,0,0,0);
INSERT INTO "scores" VALUES(1,1772438400,1,1161,4,0,1,4,4,0,1);
INSERT INTO "scores" VALUES(1,1772438400,2,1091,8,0,0,8,0,0,0);
INSERT INTO "scores" VALUES(1,1772438400,2,1151,1,0,0,1,1,0,0);
INSERT INTO "scores" VALUES(1,1772438400,2,1161,11,0,0,11,11,0,0);
CREATE TABLE signs (  -- what the guards read besides the counts: see `signs.py`
    model INTEGER NOT NULL,
    at INTEGER NOT NULL,
    name TEXT NOT NULL,
    n INTEGER NOT NULL,
    PRIMARY KEY (model, at, name)
) WITHOUT ROWID;
INSERT INTO "signs" VALUES(1,1772438400,'labels_arrived',2);
INSERT INTO "signs" VALUES(1,1772438400,'lost:decision',1);
INSERT INTO "signs" VALUES(3,1772438400,'lost:decision',1);
CREATE TABLE sources (
    model INTEGER NOT NULL,
    source TEXT NOT NULL,
    until REAL,  -- null: it has finished
    PRIMARY KEY (model, source)
);
INSERT INTO "sources" VALUES(3,'nightly',1772440260.0);
CREATE TABLE subjects (
    model INTEGER NOT NULL,
    subject TEXT NOT NULL,
    attribute TEXT NOT NULL,
    since INTEGER NOT NULL,
    shown TEXT NOT NULL,
    PRIMARY KEY (model, subject, attribute)
) WITHOUT ROWID;
CREATE TABLE totals (
    model TEXT NOT NULL,  -- empty for rejected events
    result TEXT NOT NULL,
    n INTEGER NOT NULL,
    PRIMARY KEY (model, result)
) WITHOUT ROWID;
INSERT INTO "totals" VALUES('','rejected',1);
INSERT INTO "totals" VALUES('hiring','accepted',57);
INSERT INTO "totals" VALUES('pricing','accepted',45);
INSERT INTO "totals" VALUES('warehouse','accepted',40);
CREATE TABLE value_sums (  -- see `counts/value_sums.py`
    model INTEGER NOT NULL,
    bucket INTEGER NOT NULL,
    cell INTEGER NOT NULL,
    series INTEGER NOT NULL,
    n INTEGER NOT NULL,
    sum_0 INTEGER NOT NULL,
    sum_1 INTEGER NOT NULL,
    sum_2 INTEGER NOT NULL,
    sum_3 INTEGER NOT NULL,
    squares_0 INTEGER NOT NULL,
    squares_1 INTEGER NOT NULL,
    squares_2 INTEGER NOT NULL,
    squares_3 INTEGER NOT NULL,
    squares_4 INTEGER NOT NULL,
    squares_5 INTEGER NOT NULL,
    squares_6 INTEGER NOT NULL,
    squares_7 INTEGER NOT NULL,
    PRIMARY KEY (model, bucket, cell, series)
) WITHOUT ROWID;
INSERT INTO "value_sums" VALUES(1,1772017200,1,0,6,0,33000000,0,0,0,0,0,25500000,0,0,0,0);
INSERT INTO "value_sums" VALUES(1,1772017200,2,0,6,0,33000000,0,0,0,0,0,25500000,0,0,0,0);
INSERT INTO "value_sums" VALUES(1,1772438400,1,0,20,0,68000000,0,0,0,0,0,38800000,0,0,0,0);
INSERT INTO "value_sums" VALUES(1,1772438400,1,1,1,0,-1000000,0,0,0,0,0,100000,0,0,0,0);
INSERT INTO "value_sums" VALUES(1,1772438400,1,2,1,0,1000000,0,0,0,0,0,100000,0,0,0,0);
INSERT INTO "value_sums" VALUES(1,1772438400,2,0,20,0,123000000,0,0,0,0,0,98700000,0,0,0,0);
INSERT INTO "value_sums" VALUES(2,1772438400,4,247727799,15,0,21000000,90,0,0,0,0,76060000,558,0,0,0);
INSERT INTO "value_sums" VALUES(2,1772438400,5,247727799,15,0,22500000,90,0,0,0,0,64495000,561,0,0,0);
CREATE INDEX decisions_by_bucket ON decisions (model, bucket) WHERE bucket IS NOT NULL;
CREATE INDEX decisions_waiting ON decisions (model, waiting_since) WHERE waiting_since IS NOT NULL;
CREATE INDEX decisions_by_subject ON decisions (model, subject) WHERE subject IS NOT NULL;
CREATE INDEX buckets_with_rows ON buckets (model, sealed, last_arrival) WHERE sealed < 2;
CREATE UNIQUE INDEX alerts_open ON alerts (fingerprint) WHERE resolved_at IS NULL;
CREATE INDEX alert_log_by_alert ON alert_log (alert);
CREATE INDEX outbox_waiting ON outbox (destination, id) WHERE failed = 0;
CREATE INDEX losses_by_age ON losses (model, since);
CREATE INDEX reopened_by_bucket ON reopened (model, bucket);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('alerts',5);
INSERT INTO "sqlite_sequence" VALUES('repairs',3);
COMMIT;
