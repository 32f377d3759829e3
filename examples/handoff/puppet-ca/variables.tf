variable "node_name" {
  description = "The node that holds the template, and gets the VM."
  type        = string
  default     = "pve1"
}

variable "template_id" {
  description = "A cloud-init template whose Puppet agent starts at boot."
  type        = number
}

variable "datastore" {
  type    = string
  default = "local-lvm"
}

variable "address" {
  description = "The VM's address, in CIDR form. The network's first address is its gateway."
  type        = string
}

variable "db_password" {
  type      = string
  sensitive = true
  ephemeral = true
}

variable "domain" {
  description = "What follows the host's name in its certname."
  type        = string
}
