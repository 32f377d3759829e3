variable "node_name" {
  description = "The node that holds the template, and gets the VM."
  type        = string
  default     = "pve1"
}

variable "node_address" {
  description = "Where SSH reaches that node."
  type        = string
}

variable "ssh_port" {
  type    = number
  default = 22
}

variable "ssh_username" {
  description = "A user of the node whose key is in your SSH agent."
  type        = string
  default     = "root"
}

variable "template_id" {
  description = "A cloud-init template whose disk is scsi0, of 20 GiB or less. docs/guides/first-vm.md makes one."
  type        = number
}

variable "disk_datastore" {
  type    = string
  default = "local-lvm"
}

variable "snippet_datastore" {
  description = "A storage with the content type snippets."
  type        = string
  default     = "local"
}
