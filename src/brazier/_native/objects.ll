; What compiled Python calls. A pointer result is a new reference, or null with an exception set. An i32 result is
; negative with an exception set. Arguments are borrowed.
;
; Of CPython's layouts it knows an object's header, a list, a tuple and a member descriptor.

%Object = type { i32, i32, ptr }  ; the reference count, which is negative if it is immortal; unused; the type
%List = type { %Object, i64, ptr, i64 }  ; its length, its items, and how many there is room for
%MemberDescriptor = type { %Object, ptr, ptr, ptr, ptr }  ; its class, two names, its definition
%MemberDefinition = type { ptr, i32, i64, i32 }  ; name, kind, offset, flags
; One place in the source that names an attribute: the classes met there, each with what was found of it; and the
; latest `threading.local`, with a thread and that thread's attributes.
%Site = type { [4 x { ptr, i64 }], ptr, i64, ptr }
; A function: its body; how many arguments it needs, and takes by position; how many parameters it has, less `*args`
; and `**kwargs`; whether it has those; and each parameter's default.
%Shape = type { ptr, i64, i64, i64, i1, i1, ptr }

declare i32 @PyErr_ExceptionMatches(ptr)
declare i32 @PyException_SetTraceback(ptr, ptr)
declare i32 @PyGC_Disable()
declare i32 @PyGC_Enable()
declare i32 @PyList_Append(ptr, ptr)
declare i32 @PyObject_IsInstance(ptr, ptr)
declare i32 @PyObject_IsTrue(ptr)
declare i32 @PyObject_SetAttr(ptr, ptr, ptr)
declare i32 @PyObject_SetItem(ptr, ptr, ptr)
declare i32 @PySequence_Contains(ptr, ptr)
declare i32 @PyType_IsSubtype(ptr, ptr)
declare i32 @Py_EnterRecursiveCall(ptr)
declare i64 @PyObject_Size(ptr)
declare i64 @PyThreadState_GetID(ptr)
declare i64 @PyType_GetFlags(ptr)
declare ptr @PyDict_GetItemWithError(ptr, ptr)
declare ptr @PyDict_New()
declare ptr @PyDict_SetDefault(ptr, ptr, ptr)
declare ptr @PyErr_Occurred()
declare ptr @PyException_GetTraceback(ptr)
declare ptr @PyIter_Next(ptr)
declare ptr @PyList_New(i64)
declare ptr @PyLong_FromSsize_t(i64)
declare ptr @PyObject_GetAttr(ptr, ptr)
declare ptr @PyObject_GetItem(ptr, ptr)
declare ptr @PyObject_GetIter(ptr)
declare ptr @PyObject_Call(ptr, ptr, ptr)
declare ptr @PyObject_GenericGetAttr(ptr, ptr)
declare i32 @PyObject_GenericSetAttr(ptr, ptr, ptr)
declare ptr @PyObject_RichCompare(ptr, ptr, i32)
declare ptr @PyObject_Vectorcall(ptr, ptr, i64, ptr)
declare ptr @PyObject_VectorcallMethod(ptr, ptr, i64, ptr)
declare ptr @PySequence_InPlaceConcat(ptr, ptr)
declare ptr @PySequence_Tuple(ptr)
declare ptr @PyThreadState_Get()
declare ptr @PyTuple_New(i64)
declare ptr @PyType_GenericAlloc(ptr, i64)
declare ptr @PyType_GetSlot(ptr, i32)
declare ptr @PyWeakref_NewRef(ptr, ptr)
declare ptr @_PyType_Lookup(ptr, ptr)
declare void @PyErr_Clear()
declare void @PyErr_Fetch(ptr, ptr, ptr)
declare void @PyErr_NormalizeException(ptr, ptr, ptr)
declare void @PyErr_Restore(ptr, ptr, ptr)
declare void @PyErr_SetString(ptr, ptr)
declare void @Py_DecRef(ptr)
declare void @Py_LeaveRecursiveCall()
declare void @_Py_Dealloc(ptr)

@wrong_count = private constant [33 x i8] c"wrong number of values to unpack\00"
@while_calling = private constant [31 x i8] c" while calling a Python object\00"

; References

define internal ptr @incref(ptr %x) alwaysinline {
  %count = load i32, ptr %x
  %stays = call i1 @is_immortal(i32 %count)
  br i1 %stays, label %done, label %mortal
mortal:
  %more = add i32 %count, 1
  store i32 %more, ptr %x
  br label %done
done:
  ret ptr %x
}

define internal void @decref(ptr %x) {
  %count = load i32, ptr %x
  %stays = call i1 @is_immortal(i32 %count)
  br i1 %stays, label %alive, label %mortal
mortal:
  %fewer = sub i32 %count, 1
  store i32 %fewer, ptr %x
  %is_dead = icmp eq i32 %fewer, 0
  br i1 %is_dead, label %dead, label %alive, !prof !1
dead:
  tail call void @_Py_Dealloc(ptr %x)
  ret void
alive:
  ret void
}

define internal i1 @is_immortal(i32 %count) alwaysinline {
  %has_immortals = load i1, ptr @has_immortals
  %is_negative = icmp slt i32 %count, 0
  %result = and i1 %has_immortals, %is_negative
  ret i1 %result
}

define internal ptr @type_of(ptr %x) alwaysinline {
  %place = getelementptr %Object, ptr %x, i64 0, i32 2
  %type = load ptr, ptr %place
  ret ptr %type
}

define internal i1 @has_type(ptr %x, ptr %place_of_type) alwaysinline {
  %type = call ptr @type_of(ptr %x)
  %wanted = load ptr, ptr %place_of_type
  %is_same = icmp eq ptr %type, %wanted
  ret i1 %is_same
}

; `isinstance`, for a class with no metaclass.
define internal i32 @is_of_class(ptr %x, ptr %class, ptr %site) {
start:
  %answer = call i64 @quickly_remembered(ptr %site, ptr %x)
  %inherits = icmp eq i64 %answer, 1
  br i1 %inherits, label %yes, label %unsure
yes:
  ret i32 1
unsure:
  %result = tail call i32 @is_of_class_after_all(ptr %x, ptr %class, ptr %site)
  ret i32 %result
}

; An object of another class is asked for its `__class__`, as a proxy has one.
define internal i32 @is_of_class_after_all(ptr %x, ptr %class, ptr %site) noinline {
  %is_float = call i1 @has_type(ptr %x, ptr @float)
  %type = call ptr @type_of(ptr %x)
  br i1 %is_float, label %float, label %general
float:
  %inherits = tail call i32 @PyType_IsSubtype(ptr %type, ptr %class)
  ret i32 %inherits
general:
  call i64 @remembered(ptr %site, ptr %x, ptr %class, ptr @find_ancestor)
  %result = tail call i32 @PyObject_IsInstance(ptr %x, ptr %class)
  ret i32 %result
}

define internal i64 @find_ancestor(ptr %type, ptr %class) {
  %inherits = call i32 @PyType_IsSubtype(ptr %type, ptr %class)
  %wide = zext i32 %inherits to i64
  ret i64 %wide
}

; An integer. The slots of a trace come from a table, which saves making them, and makes comparing them quick.
define internal ptr @boxed(i64 %number) {
  %table = load ptr, ptr @integers
  %count = call i64 @size_of(ptr %table)
  %position = add i64 %number, 2048
  %is_listed = icmp ult i64 %position, %count
  br i1 %is_listed, label %listed, label %general
listed:
  %items = call ptr @tuple_items(ptr %table)
  %place = getelementptr ptr, ptr %items, i64 %position
  %item = load ptr, ptr %place
  call ptr @incref(ptr %item)
  ret ptr %item
general:
  %result = tail call ptr @PyLong_FromSsize_t(i64 %number)
  ret ptr %result
}

define internal void @resume_collecting(i32 %was_collecting) {
  %was = icmp ne i32 %was_collecting, 0
  br i1 %was, label %resume, label %done
resume:
  call i32 @PyGC_Enable()
  br label %done
done:
  ret void
}

; Local variables

define internal void @open_variables(ptr %variables, i64 %count) {
start:
  %none = load ptr, ptr @none
  br label %loop
loop:
  %n = phi i64 [ 0, %start ], [ %next, %loop ]
  %place = getelementptr ptr, ptr %variables, i64 %n
  store ptr %none, ptr %place
  %next = add i64 %n, 1
  %has_more = icmp slt i64 %next, %count
  br i1 %has_more, label %loop, label %done
done:
  %references = load i32, ptr %none
  %is_mortal = icmp sge i32 %references, 0
  %narrow = trunc i64 %count to i32
  %step = select i1 %is_mortal, i32 %narrow, i32 0
  %more = add i32 %references, %step
  store i32 %more, ptr %none
  ret void
}

define internal void @close_variables(ptr %variables, i64 %count) {
start:
  br label %loop
loop:
  %n = phi i64 [ 0, %start ], [ %next, %loop ]
  %place = getelementptr ptr, ptr %variables, i64 %n
  %x = load ptr, ptr %place
  call void @decref(ptr %x) alwaysinline
  %next = add i64 %n, 1
  %has_more = icmp slt i64 %next, %count
  br i1 %has_more, label %loop, label %done
done:
  ret void
}

define internal void @open_variable(ptr %variable) alwaysinline {
  %none = load ptr, ptr @none
  call ptr @incref(ptr %none)
  store ptr %none, ptr %variable
  ret void
}

define internal void @close_variable(ptr %variable) alwaysinline {
  %x = load ptr, ptr %variable
  call void @decref(ptr %x) alwaysinline
  ret void
}

; Takes over the reference to `x`.
define internal void @assign(ptr %variable, ptr %x) {
  %old = load ptr, ptr %variable
  store ptr %x, ptr %variable
  call void @decref(ptr %old) alwaysinline
  ret void
}

; Attributes

; A site remembers what a `find_` function said of each class that it met. It keeps them alive, so that no other class
; can take an address of theirs.
define internal i64 @remembered(ptr %site, ptr %x, ptr %name, ptr %find) noinline {
start:
  %type = call ptr @type_of(ptr %x)
  br label %look
look:
  %n = phi i64 [ 0, %start ], [ %next, %onwards ]
  %type_at = getelementptr %Site, ptr %site, i64 0, i32 0, i64 %n, i32 0
  %answer_at = getelementptr %Site, ptr %site, i64 0, i32 0, i64 %n, i32 1
  %known = load ptr, ptr %type_at
  %is_hit = icmp eq ptr %known, %type
  br i1 %is_hit, label %hit, label %miss
hit:
  %answer = load i64, ptr %answer_at
  ret i64 %answer
miss:
  %is_free = icmp eq ptr %known, null
  br i1 %is_free, label %fill, label %onwards, !prof !1
onwards:
  %next = add i64 %n, 1
  %has_more = icmp slt i64 %next, 4
  br i1 %has_more, label %look, label %full
fill:
  %found = call i64 %find(ptr %type, ptr %name)
  call ptr @incref(ptr %type)
  store ptr %type, ptr %type_at
  store i64 %found, ptr %answer_at
  ret i64 %found
full:
  ret i64 0
}

; The same for the first two classes, with no call. For any other it gives -2.
define internal i64 @quickly_remembered(ptr %site, ptr %x) alwaysinline {
  %type = call ptr @type_of(ptr %x)
  %first = load ptr, ptr %site
  %is_another = icmp ne ptr %first, %type
  br i1 %is_another, label %not_first, label %one, !prof !1
one:
  %first_at = getelementptr %Site, ptr %site, i64 0, i32 0, i64 0, i32 1
  %first_answer = load i64, ptr %first_at
  ret i64 %first_answer
not_first:
  %second_type_at = getelementptr %Site, ptr %site, i64 0, i32 0, i64 1, i32 0
  %second_at = getelementptr %Site, ptr %site, i64 0, i32 0, i64 1, i32 1
  %second = load ptr, ptr %second_type_at
  %second_answer = load i64, ptr %second_at
  %is_second = icmp eq ptr %second, %type
  %answer = select i1 %is_second, i64 %second_answer, i64 -2
  ret i64 %answer
}

; The offset of a plain slot in instances of `type`, or 0. `hook` numbers the type's getter or setter.
define internal i64 @find_slot(ptr %type, ptr %name, i32 %hook, ptr %plain) {
  %accessor = call ptr @PyType_GetSlot(ptr %type, i32 %hook)
  %descriptor = call ptr @_PyType_Lookup(ptr %type, ptr %name)
  %is_plain = icmp eq ptr %accessor, %plain
  %exists = icmp ne ptr %descriptor, null
  %may_be = and i1 %is_plain, %exists
  br i1 %may_be, label %found, label %other
found:
  %is_member = call i1 @has_type(ptr %descriptor, ptr @member_descriptor)
  br i1 %is_member, label %member, label %other
member:
  %owner_at = getelementptr %MemberDescriptor, ptr %descriptor, i64 0, i32 1
  %owner = load ptr, ptr %owner_at
  %inherits = call i32 @PyType_IsSubtype(ptr %type, ptr %owner)
  %definition_at = getelementptr %MemberDescriptor, ptr %descriptor, i64 0, i32 4
  %definition = load ptr, ptr %definition_at
  %kind_at = getelementptr %MemberDefinition, ptr %definition, i64 0, i32 1
  %offset_at = getelementptr %MemberDefinition, ptr %definition, i64 0, i32 2
  %flags_at = getelementptr %MemberDefinition, ptr %definition, i64 0, i32 3
  %kind = load i32, ptr %kind_at
  %offset = load i64, ptr %offset_at
  %flags = load i32, ptr %flags_at
  %is_own = icmp ne i32 %inherits, 0
  %is_object = icmp eq i32 %kind, 16  ; Py_T_OBJECT_EX
  %is_writable = icmp eq i32 %flags, 0
  %is_usual = and i1 %is_object, %is_writable
  %is_slot = and i1 %is_own, %is_usual
  %result = select i1 %is_slot, i64 %offset, i64 0
  ret i64 %result
other:
  ret i64 0
}

; A slot's offset, or -1 for a plain attribute of a `threading.local`, or 0.
define internal i64 @find_readable(ptr %type, ptr %name) {
  %getter = call ptr @PyType_GetSlot(ptr %type, i32 58)  ; Py_tp_getattro
  %local_getter = load ptr, ptr @local_getter
  %descriptor = call ptr @_PyType_Lookup(ptr %type, ptr %name)
  %is_local = icmp eq ptr %getter, %local_getter
  %is_plain = icmp eq ptr %descriptor, null
  %is_threads_own = and i1 %is_local, %is_plain
  %offset = call i64 @find_slot(ptr %type, ptr %name, i32 58, ptr @PyObject_GenericGetAttr)
  %result = select i1 %is_threads_own, i64 -1, i64 %offset
  ret i64 %result
}

define internal i64 @find_writable(ptr %type, ptr %name) {
  %offset = call i64 @find_slot(ptr %type, ptr %name, i32 69, ptr @PyObject_GenericSetAttr)  ; Py_tp_setattro
  ret i64 %offset
}

; The method of a built-in class whose instances have no attributes of their own, or 0.
define internal i64 @find_method(ptr %type, ptr %name) {
  %flags = call i64 @PyType_GetFlags(ptr %type)
  %immutable = and i64 %flags, 256  ; Py_TPFLAGS_IMMUTABLETYPE
  %dict_name = load ptr, ptr @dict_name
  %dict = call ptr @_PyType_Lookup(ptr %type, ptr %dict_name)
  %method = call ptr @_PyType_Lookup(ptr %type, ptr %name)
  %getter = call ptr @PyType_GetSlot(ptr %type, i32 58)
  %is_immutable = icmp ne i64 %immutable, 0
  %has_no_dict = icmp eq ptr %dict, null
  %exists = icmp ne ptr %method, null
  %is_plain = icmp eq ptr %getter, @PyObject_GenericGetAttr
  %is_fixed = and i1 %is_immutable, %has_no_dict
  %is_found = and i1 %exists, %is_plain
  %may_be = and i1 %is_fixed, %is_found
  br i1 %may_be, label %found, label %other
found:
  %is_method = call i1 @has_type(ptr %method, ptr @method_descriptor)
  %address = ptrtoint ptr %method to i64
  %result = select i1 %is_method, i64 %address, i64 0
  ret i64 %result
other:
  ret i64 0
}

define internal ptr @get_attribute(ptr %x, ptr %name, ptr %site) {
start:
  %offset = call i64 @quickly_remembered(ptr %site, ptr %x)
  %is_no_slot = icmp sle i64 %offset, 0
  br i1 %is_no_slot, label %other, label %slot, !prof !1
slot:
  %place = getelementptr i8, ptr %x, i64 %offset
  %value = load ptr, ptr %place
  %is_unset = icmp eq ptr %value, null
  br i1 %is_unset, label %other, label %set, !prof !1
set:
  call ptr @incref(ptr %value)
  ret ptr %value
other:
  %found = tail call ptr @get_unusual(ptr %x, ptr %name, ptr %site, i64 %offset)
  ret ptr %found
}

define internal ptr @get_unusual(ptr %x, ptr %name, ptr %site, i64 %quick) noinline {
start:
  switch i64 %quick, label %general [ i64 -2, label %find  i64 -1, label %local ]
find:
  %offset = call i64 @remembered(ptr %site, ptr %x, ptr %name, ptr @find_readable)
  switch i64 %offset, label %slot [ i64 0, label %general  i64 -1, label %local ]
slot:
  %place = getelementptr i8, ptr %x, i64 %offset
  %in_slot = load ptr, ptr %place
  br label %looked
local:
  %in_dict = call ptr @threads_own(ptr %x, ptr %name, ptr %site) alwaysinline
  br label %looked
looked:
  %value = phi ptr [ %in_slot, %slot ], [ %in_dict, %local ]
  %is_set = icmp ne ptr %value, null
  br i1 %is_set, label %set, label %general
set:
  call ptr @incref(ptr %value)
  ret ptr %value
general:
  %result = tail call ptr @PyObject_GetAttr(ptr %x, ptr %name)
  ret ptr %result
}

; An attribute of a `threading.local`, borrowed, or null. The site holds the latest thread's `__dict__`.
define internal ptr @threads_own(ptr %x, ptr %name, ptr %site) {
start:
  %owner_at = getelementptr %Site, ptr %site, i64 0, i32 1
  %thread_at = getelementptr %Site, ptr %site, i64 0, i32 2
  %dict_at = getelementptr %Site, ptr %site, i64 0, i32 3
  %state = call ptr @PyThreadState_Get()
  %thread = call i64 @PyThreadState_GetID(ptr %state)  ; No later thread has the same.
  %last_owner = load ptr, ptr %owner_at
  %last_thread = load i64, ptr %thread_at
  %is_same_owner = icmp eq ptr %last_owner, %x
  %is_same_thread = icmp eq i64 %last_thread, %thread
  %is_same = and i1 %is_same_owner, %is_same_thread
  br i1 %is_same, label %same, label %other
same:
  %dict = load ptr, ptr %dict_at
  %value = tail call ptr @PyDict_GetItemWithError(ptr %dict, ptr %name)
  ret ptr %value
other:
  %dict_name = load ptr, ptr @dict_name
  %new = call ptr @PyObject_GetAttr(ptr %x, ptr %dict_name)
  %has_failed = icmp eq ptr %new, null
  br i1 %has_failed, label %failed, label %keep
failed:
  call void @PyErr_Clear()
  ret ptr null
keep:
  %old_owner = load ptr, ptr %owner_at
  %old = load ptr, ptr %dict_at
  call ptr @incref(ptr %x)
  store ptr %x, ptr %owner_at
  store i64 %thread, ptr %thread_at
  store ptr %new, ptr %dict_at
  call void @Py_DecRef(ptr %old_owner)
  call void @Py_DecRef(ptr %old)
  ret ptr null
}

define internal i32 @set_attribute(ptr %x, ptr %name, ptr %site, ptr %value) {
  %offset = call i64 @quickly_remembered(ptr %site, ptr %x)
  %is_no_slot = icmp sle i64 %offset, 0
  br i1 %is_no_slot, label %other, label %slot, !prof !1
slot:
  %place = getelementptr i8, ptr %x, i64 %offset
  %old = load ptr, ptr %place
  call ptr @incref(ptr %value)
  store ptr %value, ptr %place
  %was_set = icmp ne ptr %old, null
  br i1 %was_set, label %replaced, label %done
replaced:
  call void @decref(ptr %old)
  br label %done
done:
  ret i32 0
other:
  %status = tail call i32 @set_unusual(ptr %x, ptr %name, ptr %site, ptr %value)
  ret i32 %status
}

define internal i32 @set_unusual(ptr %x, ptr %name, ptr %site, ptr %value) noinline {
  call i64 @remembered(ptr %site, ptr %x, ptr %name, ptr @find_writable)
  %status = tail call i32 @PyObject_SetAttr(ptr %x, ptr %name, ptr %value)
  ret i32 %status
}

; The first of the arguments is the one whose method it is.
define internal ptr @call_method(ptr %name, ptr %arguments, i64 %count, ptr %keywords, ptr %site) {
start:
  %x = load ptr, ptr %arguments
  %quick = call i64 @quickly_remembered(ptr %site, ptr %x)
  %is_unknown = icmp slt i64 %quick, 0
  br i1 %is_unknown, label %find, label %found
find:
  %slow = call i64 @remembered(ptr %site, ptr %x, ptr %name, ptr @find_method)
  br label %found
found:
  %address = phi i64 [ %quick, %start ], [ %slow, %find ]
  %is_fixed = icmp ne i64 %address, 0
  br i1 %is_fixed, label %fixed, label %general
fixed:
  %method = inttoptr i64 %address to ptr
  %direct = tail call ptr @PyObject_Vectorcall(ptr %method, ptr %arguments, i64 %count, ptr %keywords)
  ret ptr %direct
general:
  %result = tail call ptr @PyObject_VectorcallMethod(ptr %name, ptr %arguments, i64 %count, ptr %keywords)
  ret ptr %result
}

; Conditions

define internal i32 @truth(ptr %x) {
  %true = load ptr, ptr @true
  %false = load ptr, ptr @false
  %none = load ptr, ptr @none
  %is_true = icmp eq ptr %x, %true
  %is_false = icmp eq ptr %x, %false
  %is_none = icmp eq ptr %x, %none
  %is_bool = or i1 %is_true, %is_false
  %is_known = or i1 %is_bool, %is_none
  br i1 %is_known, label %known, label %general
known:
  %result = zext i1 %is_true to i32
  ret i32 %result
general:
  %status = tail call i32 @PyObject_IsTrue(ptr %x)
  ret i32 %status
}

; Containers

define internal i64 @size_of(ptr %list_or_tuple) alwaysinline {
  %place = getelementptr %List, ptr %list_or_tuple, i64 0, i32 1
  %size = load i64, ptr %place
  ret i64 %size
}

define internal ptr @tuple_items(ptr %tuple) alwaysinline {
  %offset = load i64, ptr @tuple_header
  %items = getelementptr i8, ptr %tuple, i64 %offset
  ret ptr %items
}

; The items of a plain list or tuple. For anything else, null.
define internal ptr @items_of(ptr %x) alwaysinline {
  %is_tuple = call i1 @has_type(ptr %x, ptr @tuple)
  br i1 %is_tuple, label %tuple, label %no_tuple
tuple:
  %inline = call ptr @tuple_items(ptr %x)
  ret ptr %inline
no_tuple:
  %is_list = call i1 @has_type(ptr %x, ptr @list)
  br i1 %is_list, label %list, label %other
list:
  %place = getelementptr %List, ptr %x, i64 0, i32 2
  %items = load ptr, ptr %place
  ret ptr %items
other:
  ret ptr null
}

define internal void @copy_references(ptr %target, ptr %source, i64 %count) alwaysinline {
start:
  br label %test
test:
  %n = phi i64 [ 0, %start ], [ %next, %copy ]
  %has_more = icmp slt i64 %n, %count
  br i1 %has_more, label %copy, label %done
copy:
  %from = getelementptr ptr, ptr %source, i64 %n
  %to = getelementptr ptr, ptr %target, i64 %n
  %item = load ptr, ptr %from
  call ptr @incref(ptr %item)
  store ptr %item, ptr %to
  %next = add i64 %n, 1
  br label %test
done:
  ret void
}

define internal ptr @new_tuple(ptr %items, i64 %count) {
  %tuple = call ptr @PyTuple_New(i64 %count)
  %has_failed = icmp eq ptr %tuple, null
  br i1 %has_failed, label %done, label %fill
fill:
  %target = call ptr @tuple_items(ptr %tuple)
  call void @copy_references(ptr %target, ptr %items, i64 %count)
  br label %done
done:
  ret ptr %tuple
}

define internal ptr @new_list(ptr %items, i64 %count) {
  %list = call ptr @PyList_New(i64 %count)
  %has_failed = icmp eq ptr %list, null
  br i1 %has_failed, label %done, label %fill
fill:
  %target = call ptr @items_of(ptr %list)
  call void @copy_references(ptr %target, ptr %items, i64 %count)
  br label %done
done:
  ret ptr %list
}

; A tuple that begins with `count` items, and has a gap for each item of `source`.
define internal ptr @longer_tuple(ptr %items, i64 %count, ptr %source) {
  %gaps = call i64 @size_of(ptr %source)
  %size = add i64 %count, %gaps
  %tuple = call ptr @PyTuple_New(i64 %size)
  %has_failed = icmp eq ptr %tuple, null
  br i1 %has_failed, label %done, label %fill
fill:
  %target = call ptr @tuple_items(ptr %tuple)
  call void @copy_references(ptr %target, ptr %items, i64 %count)
  br label %done
done:
  ret ptr %tuple
}

; `count` items, then those of the tuple `source`.
define internal ptr @joined_tuple(ptr %items, i64 %count, ptr %source) {
  %tuple = call ptr @longer_tuple(ptr %items, i64 %count, ptr %source)
  %has_failed = icmp eq ptr %tuple, null
  br i1 %has_failed, label %done, label %fill
fill:
  %first = call ptr @tuple_items(ptr %tuple)
  %target = getelementptr ptr, ptr %first, i64 %count
  %others = call ptr @tuple_items(ptr %source)
  %gaps = call i64 @size_of(ptr %source)
  call void @copy_references(ptr %target, ptr %others, i64 %gaps)
  br label %done
done:
  ret ptr %tuple
}

define internal i64 @length(ptr %x) {
  %items = call ptr @items_of(ptr %x)
  %is_plain = icmp ne ptr %items, null
  br i1 %is_plain, label %plain, label %general
plain:
  %size = call i64 @size_of(ptr %x)
  ret i64 %size
general:
  %result = tail call i64 @PyObject_Size(ptr %x)
  ret i64 %result
}

; `x[index]`, where `boxed` is the same index as an object.
define internal ptr @item_at(ptr %x, i64 %index, ptr %boxed) {
  %items = call ptr @items_of(ptr %x)
  %is_plain = icmp ne ptr %items, null
  br i1 %is_plain, label %plain, label %general
plain:
  %size = call i64 @size_of(ptr %x)
  %is_inside = icmp ult i64 %index, %size
  br i1 %is_inside, label %inside, label %general
inside:
  %place = getelementptr ptr, ptr %items, i64 %index
  %item = load ptr, ptr %place
  call ptr @incref(ptr %item)
  ret ptr %item
general:
  %result = tail call ptr @PyObject_GetItem(ptr %x, ptr %boxed)
  ret ptr %result
}

; A tuple of exactly `count` items.
define internal ptr @unpack(ptr %x, i64 %count) {
  %tuple = call ptr @PySequence_Tuple(ptr %x)
  %has_failed = icmp eq ptr %tuple, null
  br i1 %has_failed, label %done, label %check
check:
  %size = call i64 @size_of(ptr %tuple)
  %is_right = icmp eq i64 %size, %count
  br i1 %is_right, label %done, label %wrong
wrong:
  call void @decref(ptr %tuple)
  %kind = load ptr, ptr @value_error
  call void @PyErr_SetString(ptr %kind, ptr @wrong_count)
  ret ptr null
done:
  ret ptr %tuple
}

define internal ptr @as_tuple(ptr %x) {
  %is_tuple = call i1 @has_type(ptr %x, ptr @tuple)
  br i1 %is_tuple, label %tuple, label %general
tuple:
  call ptr @incref(ptr %x)
  ret ptr %x
general:
  %result = tail call ptr @PySequence_Tuple(ptr %x)
  ret ptr %result
}

; Appends to a plain list.
define internal i32 @push(ptr %list, ptr %item) {
  %size_at = getelementptr %List, ptr %list, i64 0, i32 1
  %items_at = getelementptr %List, ptr %list, i64 0, i32 2
  %room_at = getelementptr %List, ptr %list, i64 0, i32 3
  %size = load i64, ptr %size_at
  %room = load i64, ptr %room_at
  %is_full = icmp sge i64 %size, %room
  br i1 %is_full, label %grow, label %fits, !prof !1
fits:
  %items = load ptr, ptr %items_at
  %place = getelementptr ptr, ptr %items, i64 %size
  call ptr @incref(ptr %item)
  store ptr %item, ptr %place
  %longer = add i64 %size, 1
  store i64 %longer, ptr %size_at
  ret i32 0
grow:
  %status = tail call i32 @PyList_Append(ptr %list, ptr %item)
  ret i32 %status
}

; `dict.get`
define internal ptr @lookup(ptr %dict, ptr %key) {
  %found = call ptr @PyDict_GetItemWithError(ptr %dict, ptr %key)
  %is_missing = icmp eq ptr %found, null
  br i1 %is_missing, label %missing, label %present
present:
  call ptr @incref(ptr %found)
  ret ptr %found
missing:
  %result = tail call ptr @none_unless_failed()
  ret ptr %result
}

define internal ptr @none_unless_failed() noinline {
  %error = call ptr @PyErr_Occurred()
  %has_failed = icmp ne ptr %error, null
  br i1 %has_failed, label %failed, label %done
done:
  %none = load ptr, ptr @none
  call ptr @incref(ptr %none)
  ret ptr %none
failed:
  ret ptr null
}

; Methods that are quick if `x` is a plain list or dict.

define internal ptr @method_of_any(ptr %name, ptr %x, ptr %first, ptr %second, i64 %count) noinline {
  %arguments = alloca [3 x ptr]
  %first_at = getelementptr ptr, ptr %arguments, i64 1
  %second_at = getelementptr ptr, ptr %arguments, i64 2
  store ptr %x, ptr %arguments
  store ptr %first, ptr %first_at
  store ptr %second, ptr %second_at
  %result = call ptr @PyObject_VectorcallMethod(ptr %name, ptr %arguments, i64 %count, ptr null)
  ret ptr %result
}

define internal ptr @append(ptr %name, ptr %x, ptr %item) {
  %is_list = call i1 @has_type(ptr %x, ptr @list)
  br i1 %is_list, label %list, label %general
list:
  %status = call i32 @push(ptr %x, ptr %item) alwaysinline
  %has_failed = icmp slt i32 %status, 0
  br i1 %has_failed, label %failed, label %done, !prof !1
done:
  %none = load ptr, ptr @none
  call ptr @incref(ptr %none)
  ret ptr %none
failed:
  ret ptr null
general:
  %result = tail call ptr @method_of_any(ptr %name, ptr %x, ptr %item, ptr null, i64 2)
  ret ptr %result
}

define internal ptr @get(ptr %name, ptr %x, ptr %key) {
  %is_dict = call i1 @has_type(ptr %x, ptr @dict)
  br i1 %is_dict, label %dict, label %general
dict:
  %found = tail call ptr @lookup(ptr %x, ptr %key)
  ret ptr %found
general:
  %result = tail call ptr @method_of_any(ptr %name, ptr %x, ptr %key, ptr null, i64 2)
  ret ptr %result
}

define internal ptr @setdefault(ptr %name, ptr %x, ptr %key, ptr %default) {
  %is_dict = call i1 @has_type(ptr %x, ptr @dict)
  br i1 %is_dict, label %dict, label %general
dict:
  %found = call ptr @PyDict_SetDefault(ptr %x, ptr %key, ptr %default)
  %has_failed = icmp eq ptr %found, null
  br i1 %has_failed, label %done, label %present
present:
  call ptr @incref(ptr %found)
  br label %done
done:
  ret ptr %found
general:
  %result = tail call ptr @method_of_any(ptr %name, ptr %x, ptr %key, ptr %default, i64 3)
  ret ptr %result
}

; Loops. A plain list or tuple is its own iterator, beside a position.

define internal ptr @iterate(ptr %x) {
  %items = call ptr @items_of(ptr %x)
  %is_plain = icmp ne ptr %items, null
  br i1 %is_plain, label %plain, label %general
plain:
  call ptr @incref(ptr %x)
  ret ptr %x
general:
  %iterator = tail call ptr @PyObject_GetIter(ptr %x)
  ret ptr %iterator
}

; 1 with a new reference in `found`, or 0 at the end.
define internal i32 @advance(ptr %iterator, ptr %position, ptr %found) {
  %items = call ptr @items_of(ptr %iterator)
  %is_plain = icmp ne ptr %items, null
  br i1 %is_plain, label %plain, label %general
plain:
  %n = load i64, ptr %position
  %size = call i64 @size_of(ptr %iterator)
  %has_more = icmp slt i64 %n, %size
  br i1 %has_more, label %inside, label %ended
inside:
  %place = getelementptr ptr, ptr %items, i64 %n
  %item = load ptr, ptr %place
  call ptr @incref(ptr %item)
  store ptr %item, ptr %found
  %next = add i64 %n, 1
  store i64 %next, ptr %position
  ret i32 1
ended:
  ret i32 0
general:
  %status = tail call i32 @advance_iterator(ptr %iterator, ptr %found)
  ret i32 %status
}

define internal i32 @advance_iterator(ptr %iterator, ptr %found) noinline {
  %is_emptied = call i1 @has_type(ptr %iterator, ptr @list)  ; A list that is cleared has no array.
  br i1 %is_emptied, label %ended, label %general
ended:
  ret i32 0
general:
  %yielded = call ptr @PyIter_Next(ptr %iterator)
  store ptr %yielded, ptr %found
  %is_over = icmp eq ptr %yielded, null
  br i1 %is_over, label %over, label %more
more:
  ret i32 1
over:
  %error = call ptr @PyErr_Occurred()
  %has_failed = icmp ne ptr %error, null
  %status = sext i1 %has_failed to i32
  ret i32 %status
}

; Exceptions

; The exception that is set, which no longer is.
define internal ptr @catch() {
  %kind = alloca ptr
  %value = alloca ptr
  %traceback = alloca ptr
  call void @PyErr_Fetch(ptr %kind, ptr %value, ptr %traceback)
  call void @PyErr_NormalizeException(ptr %kind, ptr %value, ptr %traceback)
  %class = load ptr, ptr %kind
  %error = load ptr, ptr %value
  %frames = load ptr, ptr %traceback
  %has_frames = icmp ne ptr %frames, null
  br i1 %has_frames, label %attach, label %done
attach:
  call i32 @PyException_SetTraceback(ptr %error, ptr %frames)
  br label %done
done:
  call void @Py_DecRef(ptr %class)
  call void @Py_DecRef(ptr %frames)
  ret ptr %error
}

define internal void @throw(ptr %error) {
  %class = call ptr @type_of(ptr %error)
  %frames = call ptr @PyException_GetTraceback(ptr %error)
  call ptr @incref(ptr %class)
  call ptr @incref(ptr %error)
  call void @PyErr_Restore(ptr %class, ptr %error, ptr %frames)
  ret void
}

; Calls. A body takes one argument for each of its function's parameters, in an array.

; A function's `vectorcall`. It leaves keywords and wrong calls to the interpreter.
define internal ptr @enter(ptr %function, ptr %given, i64 %count_and_flag, ptr %keywords, ptr %shape_at) {
start:
  %arguments = alloca ptr, i64 32
  %shape = load %Shape, ptr %shape_at
  %body = extractvalue %Shape %shape, 0
  %required = extractvalue %Shape %shape, 1
  %positional = extractvalue %Shape %shape, 2
  %fixed = extractvalue %Shape %shape, 3
  %has_rest = extractvalue %Shape %shape, 4
  %has_options = extractvalue %Shape %shape, 5
  %defaults = extractvalue %Shape %shape, 6
  %count = and i64 %count_and_flag, 9223372036854775807
  %has_keywords = icmp ne ptr %keywords, null
  %are_few = icmp slt i64 %count, %required
  %are_more = icmp sgt i64 %count, %positional
  %are_many = select i1 %has_rest, i1 false, i1 %are_more
  %is_wrong = or i1 %are_few, %are_many
  %is_unusual = or i1 %has_keywords, %is_wrong
  %taken = select i1 %are_more, i64 %positional, i64 %count
  br i1 %is_unusual, label %interpret, label %test
interpret:
  %interpreter = load ptr, ptr @interpreter
  %interpreted = tail call ptr %interpreter(ptr %function, ptr %given, i64 %count_and_flag, ptr %keywords)
  ret ptr %interpreted
test:
  %n = phi i64 [ 0, %start ], [ %next, %copy ]
  %has_more = icmp slt i64 %n, %fixed
  br i1 %has_more, label %copy, label %copied
copy:
  %is_given = icmp slt i64 %n, %taken
  %source = select i1 %is_given, ptr %given, ptr %defaults
  %from = getelementptr ptr, ptr %source, i64 %n
  %to = getelementptr ptr, ptr %arguments, i64 %n
  %argument = load ptr, ptr %from
  store ptr %argument, ptr %to
  %next = add i64 %n, 1
  br label %test
copied:
  br i1 %has_rest, label %pack, label %packed
pack:
  %others = getelementptr ptr, ptr %given, i64 %taken
  %other_count = sub i64 %count, %taken
  %tuple = call ptr @new_tuple(ptr %others, i64 %other_count)
  %has_no_tuple = icmp eq ptr %tuple, null
  br i1 %has_no_tuple, label %refused, label %packed
packed:
  %rest = phi ptr [ null, %copied ], [ %tuple, %pack ]
  br i1 %has_options, label %make, label %made
make:
  %dict = call ptr @PyDict_New()
  %has_no_dict = icmp eq ptr %dict, null
  br i1 %has_no_dict, label %leave, label %made
made:
  %options = phi ptr [ null, %packed ], [ %dict, %make ]
  %rest_at = getelementptr ptr, ptr %arguments, i64 %fixed
  %options_at = getelementptr ptr, ptr %rest_at, i64 1
  store ptr %rest, ptr %rest_at
  store ptr %options, ptr %options_at
  %depth = call i32 @Py_EnterRecursiveCall(ptr @while_calling)
  %is_too_deep = icmp ne i32 %depth, 0
  br i1 %is_too_deep, label %leave, label %run
run:
  %returned = call ptr %body(ptr null, ptr %arguments, i64 0)
  call void @Py_LeaveRecursiveCall()
  br label %leave
leave:
  %result = phi ptr [ null, %make ], [ null, %made ], [ %returned, %run ]
  %made_options = phi ptr [ null, %make ], [ %options, %made ], [ %options, %run ]
  call void @Py_DecRef(ptr %rest)
  call void @Py_DecRef(ptr %made_options)
  ret ptr %result
refused:
  ret ptr null
}

!1 = !{!"branch_weights", i32 1, i32 2000}
