resource "proxmox_storage_cephfs" "files" {
  id      = "ceph-files"
  fs_name = "cephfs"
  content = ["iso", "snippets", "vztmpl"]
}
