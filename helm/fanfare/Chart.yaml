apiVersion: v2
name: fanfare
description: Self-hosted push notifications to FCM, Web Push and APNs
type: application
version: 0.1.0
appVersion: "0.1.0"
# The disruption budget's unhealthyPodEvictionPolicy is on by default from this version.
kubeVersion: ">=1.27.0-0"
keywords: [push, notifications, fcm, webpush, apns]
