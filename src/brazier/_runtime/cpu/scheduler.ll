; Runs a list of launches on a team of threads, without the GIL.
;
; Each thread has a queue: one word that holds its next task and, in the high half, the end of its range. Taking a
; task is a compare-and-swap on that word, whoever does it, so a thread that finishes early or finds a teammate
; asleep takes over its tasks. A launch ends when its tasks are done, not when every thread has reported. A thread
; reads the current launch only while it holds one of its tasks, so it never sees a stale one.

%Launch = type { ptr, ptr, i64 }  ; kernel, places of its arguments, tasks
%List = type { ptr, ptr, ptr, i64 }  ; launches, table, position, stop

; The team, in words. Fields that different threads write are 128 bytes apart.
;   0 threads   1 launch   2 table   16 tasks done   32 busy   48 + 16t queue of t   49 + 16t scratch of t
;   33 job: 0 none, 1 posted, 2 taken   34 to 37 the job's launches, table, position and stop
;
; A job is a list that the caller does not wait for. Whoever sees it first leads it, and the caller joins in later.

define internal ptr @queue(ptr %team, i64 %thread) {
  %step = shl i64 %thread, 4
  %word = add i64 %step, 48
  %queue = getelementptr i64, ptr %team, i64 %word
  ret ptr %queue
}

; Runs tasks until no queue has any, starting with the thread's own.
define internal void @drain(ptr %team, i64 %thread) {
entry:
  %threads = load i64, ptr %team
  %own = call ptr @queue(ptr %team, i64 %thread)
  %scratch.at = getelementptr i64, ptr %own, i64 1
  %launch.at = getelementptr i64, ptr %team, i64 1
  %table.at = getelementptr i64, ptr %team, i64 2
  %done.at = getelementptr i64, ptr %team, i64 16
  br label %visit
visit:
  %turn = phi i64 [0, %entry], [%turn.next, %leave]
  %ran.before = phi i64 [0, %entry], [%ran, %leave]
  %sum = add i64 %thread, %turn
  %victim = urem i64 %sum, %threads
  %queue = call ptr @queue(ptr %team, i64 %victim)
  br label %look
look:
  %ran = phi i64 [%ran.before, %visit], [%ran, %claim], [%ran.next, %work]
  %word = load atomic i64, ptr %queue monotonic, align 8
  %task = and i64 %word, 4294967295
  %end = lshr i64 %word, 32
  %any = icmp ult i64 %task, %end
  br i1 %any, label %claim, label %leave
claim:
  %word.next = add i64 %word, 1
  %swap = cmpxchg ptr %queue, i64 %word, i64 %word.next acquire monotonic
  %won = extractvalue { i64, i1 } %swap, 1
  br i1 %won, label %work, label %look
work:
  %launch = load ptr, ptr %launch.at
  %table = load ptr, ptr %table.at
  %scratch = load ptr, ptr %scratch.at
  %kernel = load ptr, ptr %launch
  %places.at = getelementptr %Launch, ptr %launch, i64 0, i32 1
  %places = load ptr, ptr %places.at
  call void %kernel(ptr %table, ptr %places, i64 %task, ptr %scratch)
  %ran.next = add i64 %ran, 1
  br label %look
leave:
  %turn.next = add i64 %turn, 1
  %more = icmp ult i64 %turn.next, %threads
  br i1 %more, label %visit, label %report
report:
  %before = atomicrmw add ptr %done.at, i64 %ran release
  ret void
}

; Leaves a list for another thread to lead. No other may be running.
define void @post(ptr %team, ptr %launches, ptr %table, ptr %position, i64 %stop) {
  %job.at = getelementptr i64, ptr %team, i64 33
  %list.at = getelementptr i64, ptr %team, i64 34
  %list.1 = insertvalue %List poison, ptr %launches, 0
  %list.2 = insertvalue %List %list.1, ptr %table, 1
  %list.3 = insertvalue %List %list.2, ptr %position, 2
  %list = insertvalue %List %list.3, i64 %stop, 3
  store %List %list, ptr %list.at
  store atomic i64 1, ptr %job.at release, align 8
  ret void
}

; Works whenever the thread's queue fills or a job is posted, and returns after `patience` idle spins between plans.
define void @serve(ptr %team, i64 %thread, i64 %patience) {
entry:
  %queue = call ptr @queue(ptr %team, i64 %thread)
  %busy.at = getelementptr i64, ptr %team, i64 32
  %job.at = getelementptr i64, ptr %team, i64 33
  %list.at = getelementptr i64, ptr %team, i64 34
  br label %look
look:
  %spins = phi i64 [0, %entry], [0, %work], [0, %offered], [0, %lead], [%spins.next, %idle]
  %word = load atomic i64, ptr %queue monotonic, align 8
  %task = and i64 %word, 4294967295
  %end = lshr i64 %word, 32
  %any = icmp ult i64 %task, %end
  br i1 %any, label %work, label %ask
work:
  call void @drain(ptr %team, i64 %thread)
  br label %look
ask:
  %job = load atomic i64, ptr %job.at acquire, align 8
  %posted = icmp eq i64 %job, 1
  br i1 %posted, label %offered, label %idle
offered:
  %swap = cmpxchg ptr %job.at, i64 1, i64 2 acquire monotonic
  %won = extractvalue { i64, i1 } %swap, 1
  br i1 %won, label %lead, label %look
lead:
  %list = load %List, ptr %list.at
  %launches = extractvalue %List %list, 0
  %table = extractvalue %List %list, 1
  %position = extractvalue %List %list, 2
  %stop = extractvalue %List %list, 3
  call void @run(ptr %team, i64 %thread, ptr %launches, ptr %table, ptr %position, i64 %stop)
  store atomic i64 0, ptr %job.at release, align 8
  br label %look
idle:
  call void @relax()
  %busy = load atomic i64, ptr %busy.at monotonic, align 8
  %either = or i64 %busy, %job
  %between = icmp eq i64 %either, 0
  %counted = add i64 %spins, 1
  %spins.next = select i1 %between, i64 %counted, i64 0
  %waiting = icmp ult i64 %spins.next, %patience
  br i1 %waiting, label %look, label %exit
exit:
  ret void
}

; Runs launches from `*position` up to `stop` as their leader, advancing `*position` after each.
define void @run(ptr %team, i64 %leader, ptr %launches, ptr %table, ptr %position, i64 %stop) {
entry:
  %threads = load i64, ptr %team
  %launch.at = getelementptr i64, ptr %team, i64 1
  %table.at = getelementptr i64, ptr %team, i64 2
  %done.at = getelementptr i64, ptr %team, i64 16
  %busy.at = getelementptr i64, ptr %team, i64 32
  %own = call ptr @queue(ptr %team, i64 %leader)
  %scratch.at = getelementptr i64, ptr %own, i64 1
  %scratch = load ptr, ptr %scratch.at
  store ptr %table, ptr %table.at
  store atomic i64 1, ptr %busy.at monotonic, align 8
  br label %next
next:
  %index = load i64, ptr %position
  %left = icmp ult i64 %index, %stop
  br i1 %left, label %start, label %exit
start:
  %launch = getelementptr %Launch, ptr %launches, i64 %index
  %tasks.at = getelementptr %Launch, ptr %launch, i64 0, i32 2
  %tasks = load i64, ptr %tasks.at
  %single = icmp eq i64 %tasks, 1
  br i1 %single, label %alone, label %publish
alone:
  %kernel = load ptr, ptr %launch
  %places.at = getelementptr %Launch, ptr %launch, i64 0, i32 1
  %places = load ptr, ptr %places.at
  call void %kernel(ptr %table, ptr %places, i64 0, ptr %scratch)
  br label %finish
publish:
  store ptr %launch, ptr %launch.at
  store atomic i64 0, ptr %done.at monotonic, align 8
  br label %deal
deal:
  %thread = phi i64 [0, %publish], [%thread.next, %deal]
  %first = phi i64 [0, %publish], [%end, %deal]
  %thread.next = add i64 %thread, 1
  %share = mul i64 %tasks, %thread.next
  %padded = add i64 %share, %threads
  %upward = sub i64 %padded, 1
  %end = udiv i64 %upward, %threads
  %high = shl i64 %end, 32
  %word = or i64 %high, %first
  %queue = call ptr @queue(ptr %team, i64 %thread)
  store atomic i64 %word, ptr %queue release, align 8
  %others = icmp ult i64 %thread.next, %threads
  br i1 %others, label %deal, label %join
join:
  call void @drain(ptr %team, i64 %leader)
  br label %wait
wait:
  %done = load atomic i64, ptr %done.at acquire, align 8
  %complete = icmp eq i64 %done, %tasks
  br i1 %complete, label %finish, label %linger
linger:
  call void @relax()
  br label %wait
finish:
  %index.next = add i64 %index, 1
  store i64 %index.next, ptr %position
  br label %next
exit:
  store atomic i64 0, ptr %busy.at monotonic, align 8
  ret void
}
