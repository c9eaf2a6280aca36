#pragma once

// The paths of the two services' methods.
namespace shoal::interop::method {

inline constexpr const char* kCreateSession = "/tensorflow.MasterService/CreateSession";
inline constexpr const char* kExtendSession = "/tensorflow.MasterService/ExtendSession";
inline constexpr const char* kRunStep = "/tensorflow.MasterService/RunStep";
inline constexpr const char* kPartialRunSetup = "/tensorflow.MasterService/PartialRunSetup";
inline constexpr const char* kCloseSession = "/tensorflow.MasterService/CloseSession";
inline constexpr const char* kListDevices = "/tensorflow.MasterService/ListDevices";
inline constexpr const char* kReset = "/tensorflow.MasterService/Reset";
inline constexpr const char* kMakeCallable = "/tensorflow.MasterService/MakeCallable";
inline constexpr const char* kRunCallable = "/tensorflow.MasterService/RunCallable";
inline constexpr const char* kReleaseCallable = "/tensorflow.MasterService/ReleaseCallable";

inline constexpr const char* kGetStatus = "/tensorflow.WorkerService/GetStatus";
inline constexpr const char* kCreateWorkerSession = "/tensorflow.WorkerService/CreateWorkerSession";
inline constexpr const char* kDeleteWorkerSession = "/tensorflow.WorkerService/DeleteWorkerSession";
inline constexpr const char* kRegisterGraph = "/tensorflow.WorkerService/RegisterGraph";
inline constexpr const char* kDeregisterGraph = "/tensorflow.WorkerService/DeregisterGraph";
inline constexpr const char* kRunGraph = "/tensorflow.WorkerService/RunGraph";
inline constexpr const char* kCleanupGraph = "/tensorflow.WorkerService/CleanupGraph";
inline constexpr const char* kCleanupAll = "/tensorflow.WorkerService/CleanupAll";
inline constexpr const char* kRecvTensor = "/tensorflow.WorkerService/RecvTensor";
inline constexpr const char* kMarkRecvFinished = "/tensorflow.WorkerService/MarkRecvFinished";
inline constexpr const char* kLogging = "/tensorflow.WorkerService/Logging";

}  // namespace shoal::interop::method
